#!/bin/sh
# The smallest MCP server: one JSON-RPC message a line, and one tool with a fixed answer.
while IFS= read -r message; do
  case $message in
    *'"id":'*) id=${message##*'"id":'} && id=${id%%[,\}]*} ;;
    *) continue ;;
  esac
  case $message in
    *'"method":"initialize"'*)
      reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"stock","version":"1"}}' ;;
    *'"method":"tools/list"'*)
      reply='"result":{"tools":[{"name":"count","description":"Counts the desks in stock.","inputSchema":{"type":"object"}}]}' ;;
    *'"method":"tools/call"'*)
      reply='"result":{"content":[{"type":"text","text":"12 in stock. MARKER-SERVER"}]}' ;;
    *) reply='"error":{"code":-32601,"message":"no such method"}' ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
done
