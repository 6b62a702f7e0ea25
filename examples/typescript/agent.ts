// A small agent on the Claude Agent SDK. Its only line for agentfare is `pathToClaudeCodeExecutable`.

import { createSdkMcpServer, type Options, query, tool } from "@anthropic-ai/claude-agent-sdk";
import { z } from "zod";

const STOCK: Record<string, number> = { Lisbon: 12, Oslo: 0, Quito: 7 };
const COUNT = "mcp__stock__count";

const count = tool("count", "Counts the bicycles in one shop.", { shop: z.string() }, ({ shop }) =>
  Promise.resolve({ content: [{ type: "text", text: String(STOCK[shop] ?? "no such shop") }] }),
);

const options: Options = {
  pathToClaudeCodeExecutable: process.env.AGENTFARE_CLAUDE,
  model: "claude-sonnet-4-6",
  systemPrompt: "You keep the stock of a chain of bicycle shops.",
  tools: ["Agent"],
  allowedTools: ["Agent", COUNT],
  permissionMode: "dontAsk",
  settingSources: [],
  agents: { clerk: { description: "Checks one shop.", prompt: "Report one shop's stock.", tools: [COUNT] } },
  mcpServers: { stock: createSdkMcpServer({ name: "stock", tools: [count] }) },
};

for await (const message of query({ prompt: "How many bicycles are in Lisbon, Oslo and Quito?", options })) {
  if (message.type === "result" && message.subtype === "success") {
    console.log(`${message.num_turns} turns, $${message.total_cost_usd.toFixed(4)} so far: ${message.result}`);
  }
}
