// Usage: node ai-sdk.js BASE_URL CASE. Prints what the client made of the reply, as JSON.
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, name] = process.argv.slice(2);
const sidecar = createOpenAICompatible({
  name: "sidecar",
  baseURL,
  includeUsage: true,
  supportsStructuredOutputs: true,
});
const question = { role: "user", content: "What is the latest Zorblax release?" };

// The SDK reports a bad chunk here and carries on.
function onError({ error }) {
  console.error(error);
  process.exitCode = 1;
}

const ask = (options) =>
  streamText({ model: sidecar("m"), messages: [question], maxRetries: 0, onError, ...options });

const cases = {
  async streamed() {
    const result = ask();
    return {
      text: await result.text,
      reasoning: await result.reasoningText,
      finish: await result.finishReason,
      tokens: (await result.usage).totalTokens,
    };
  },

  async ownTools() {
    const installed = [];
    const install = tool({
      inputSchema: z.object({ version: z.string() }),
      execute: ({ version }) => installed.push(version),
    });
    return { text: await ask({ tools: { install }, stopWhen: stepCountIs(2) }).text, installed };
  },

  async structured() {
    const output = Output.object({ schema: z.object({ version: z.string() }) });
    return await ask({ model: sidecar("m:online"), output }).output;
  },

  async secondTurn() {
    const answer = (await ask().response).messages;
    const messages = [question, ...answer, { role: "user", content: "Thank you." }];
    return { text: await ask({ messages }).text, history: messages };
  },
};

console.log(JSON.stringify(await cases[name]()));
