"""A small agent on the Claude Agent SDK. Its only line for agentfare is `cli_path`."""

import asyncio
import os
from typing import Any

from claude_agent_sdk import (
    AgentDefinition,
    ClaudeAgentOptions,
    ResultMessage,
    create_sdk_mcp_server,
    query,
    tool,
)

STOCK = {"Lisbon": 12, "Oslo": 0, "Quito": 7}
COUNT = "mcp__stock__count"


@tool("count", "Counts the bicycles in one shop.", {"shop": str})
async def count(arguments: dict[str, Any]) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": str(STOCK.get(arguments["shop"], "no such shop"))}]}


async def main() -> None:
    clerk = AgentDefinition(description="Checks one shop.", prompt="Report one shop's stock.", tools=[COUNT])
    options = ClaudeAgentOptions(
        cli_path=os.environ.get("AGENTFARE_CLAUDE"),
        model="claude-sonnet-4-6",
        system_prompt="You keep the stock of a chain of bicycle shops.",
        tools=["Agent"],
        allowed_tools=["Agent", COUNT],
        permission_mode="dontAsk",
        setting_sources=[],
        agents={"clerk": clerk},
        mcp_servers={"stock": create_sdk_mcp_server("stock", tools=[count])},
    )
    async for message in query(prompt="How many bicycles are in Lisbon, Oslo and Quito?", options=options):
        if isinstance(message, ResultMessage):
            print(f"{message.num_turns} turns, ${message.total_cost_usd or 0:.4f} so far: {message.result}")


if __name__ == "__main__":
    asyncio.run(main())
