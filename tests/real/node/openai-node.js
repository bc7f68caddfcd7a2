// Usage: node openai-node.js BASE_URL CASE. Prints what the client made of the reply, as JSON.
import OpenAI from "openai";
import { zodFunction, zodResponseFormat } from "openai/helpers/zod";
import { z } from "zod";

const [baseURL, name] = process.argv.slice(2);
const { completions } = new OpenAI({ baseURL, apiKey: "none", maxRetries: 0 }).chat;
const question = { role: "user", content: "What is the latest Zorblax release?" };
const ask = (options) => completions.stream({ model: "m", messages: [question], ...options });

const cases = {
  async streamed() {
    const { choices, usage } = await ask({ stream_options: { include_usage: true } }).finalChatCompletion();
    const [{ message, finish_reason }] = choices;
    return {
      text: message.content,
      reasoning: message.reasoning_content,
      finish: finish_reason,
      tokens: usage.total_tokens,
    };
  },

  async ownTools() {
    const installed = [];
    const install = zodFunction({
      name: "install",
      parameters: z.object({ version: z.string() }),
      function: ({ version }) => installed.push(version),
    });
    const runner = completions.runTools({ model: "m", messages: [question], tools: [install], stream: true });
    return { text: await runner.finalContent(), installed };
  },

  async structured() {
    const response_format = zodResponseFormat(z.object({ version: z.string() }), "release");
    return (await ask({ response_format, web_search_options: {} }).finalMessage()).parsed;
  },

  async secondTurn() {
    const messages = [question, await ask().finalMessage(), { role: "user", content: "Thank you." }];
    return { text: await ask({ messages }).finalContent(), history: messages };
  },
};

console.log(JSON.stringify(await cases[name]()));
