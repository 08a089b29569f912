"""An upstream on stdio with more than tools. It reads its offer from FOLDER/offer.json, and notes there what it gets.

python talkative.py FOLDER [modern]
"""

import json
import sys
from pathlib import Path

PREFIX = "io.modelcontextprotocol/"
QUESTION = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}
FAILURE = [{"type": "text", "text": "No such order."}, {"type": "image", "data": "AAAA", "mimeType": "image/png"}]
OFFER = {
    "instructions": "Amounts are in cents.",
    "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("report", "fail", "hang", "ask", "echo")],
    "prompts": [{"name": "greet", "description": "Greets."}],
    "resources": [{"uri": "report://april", "name": "April"}],
    "resourceTemplates": [{"uriTemplate": "payroll://{month}", "name": "Payroll"}],
}


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


def text(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def call(params):
    match params["name"]:
        case "report":
            return {"content": [{"type": "resource_link", "uri": "report://march", "name": "result"}]}
        case "fail":
            return {"content": FAILURE, "isError": True}
        case "echo":
            return text(params["arguments"])
        case "ask" if len(names := json.loads(params.get("requestState", "[]")) + answered(params)) < 2:
            asked = {"who": {"method": "elicitation/create", "params": QUESTION}}
            return {"resultType": "input_required", "inputRequests": asked, "requestState": json.dumps(names)}
        case "ask":
            return text(names)
    send(method="notifications/progress", params={"progressToken": params["_meta"]["progressToken"], "progress": 1})
    return None


def answered(params):
    return [answer.get("content", {}).get("name") for answer in params.get("inputResponses", {}).values()]


def answer(method, params, offer, modern):
    about = {"capabilities": {"tools": {}, "prompts": {}, "resources": {"subscribe": True}, "logging": {}}}
    about["instructions"] = offer.get("instructions", "")
    match method:
        case "server/discover" if modern:
            return {"supportedVersions": ["2026-07-28"], **about}
        case "initialize":
            return {"protocolVersion": "2025-11-25", "serverInfo": {"name": "talkative", "version": "1"}, **about}
        case "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list":
            key = "resourceTemplates" if "templates" in method else method.partition("/")[0]
            return {key: offer.get(key, [])}
        case "prompts/get":
            return {"messages": [{"role": "user", "content": {"type": "text", "text": params["name"]}}]}
        case "resources/read" if "missing" in params["uri"]:
            raise LookupError(-32002, "That month has no report.")
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"{sys.argv[1]} has {params['uri']}"}]}
        case "tools/call":
            return call(params)
    raise LookupError(-32601, "No such method.")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for message in map(json.loads, sys.stdin):
        with (folder / "received").open("a") as received:
            print(message["method"], file=received)
        offer = json.loads((folder / "offer.json").read_text())
        try:
            if "id" in message and (result := answer(message["method"], message.get("params"), offer, sys.argv[2:])):
                send(id=message["id"], result=result)
        except LookupError as error:
            send(id=message["id"], error=dict(zip(("code", "message"), error.args, strict=True)))
