"""Asks the Agents SDK each question in turn, and prints its answers. Arguments: the base URL, then the questions."""

import json
import sys

from agents import Agent, OpenAIResponsesModel, Runner, WebSearchTool, set_tracing_disabled
from openai import AsyncOpenAI

if __name__ == "__main__":
    base_url, *questions = sys.argv[1:]
    set_tracing_disabled(True)
    model = OpenAIResponsesModel("m", AsyncOpenAI(base_url=base_url, api_key="none"))
    agent = Agent(name="Researcher", model=model, tools=[WebSearchTool()])
    history, answers = [], []
    for question in questions:
        result = Runner.run_sync(agent, [*history, {"role": "user", "content": question}])
        history = result.to_input_list()
        answers.append(result.final_output)
    print(json.dumps(answers))
