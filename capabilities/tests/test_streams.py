"""All of the protocol through a real server with two web workers, and through stdio, with the official SDK."""

import asyncio
import json
import shlex
import sys
from contextlib import ExitStack

import httpx2
import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth

from capabilities.mcp.peers import MOST_OPEN_QUESTIONS
from capabilities.tests import talkative
from capabilities.tests.conftest import PREFIX
from capabilities.tests.test_real_clients import post, serve, token
from samovar.settings.base import WEB_THREADS
from tests.support import tools
from tests.support.waiting import until

everywhere = pytest.mark.parametrize("way", ["http legacy", "http auto", "stdio legacy", "stdio auto"])
with_everything = pytest.mark.needs("node", "mcp-server-everything")


@pytest.fixture(scope="module")
def hub(installing, tmp_path_factory):
    with installing() as samovar:
        samovar.start("--mcp", "--web-workers", "2", wait=False)
        samovar.rest = samovar.client(samovar.token("operator", "operator"))
        until(samovar.healthy)
        samovar.folder = tmp_path_factory.mktemp("talkative")
        (samovar.folder / "offer.json").write_text(json.dumps(talkative.OFFER))
        serve(samovar, "talk", command=shlex.join([sys.executable, talkative.__file__, str(samovar.folder), "modern"]))
        yield samovar


@pytest.fixture(scope="module")
def everything(hub):
    program, *arguments = command = [str(tools.find("node")), str(tools.find("mcp-server-everything")), "stdio"]
    serve(hub, "all", command=shlex.join(command))
    return StdioServerParameters(command=program, args=arguments)


async def answering(context, question):
    return types.ElicitResult(action="accept", content={"name": f"Ann, to {question.message}"})


def connect(hub, way, secret, **options):
    transport, mode = way.split()
    if transport == "http":
        return Client(f"{hub.url}/mcp", mode=mode, auth=BearerAuth(secret), **options)
    environment = {**hub.env, "SAMOVAR_TOKEN": secret}
    return Client(
        StdioServerParameters(command=hub.executable, args=["mcp", "stdio"], env=environment), mode=mode, **options
    )


def run(client, scenario):
    async def connected():
        async with asyncio.timeout(240), client:
            return await scenario(client)

    return asyncio.run(connected())


async def tour(client, name="", uri=""):
    """All that a client sees, with the hub's prefixes for names and URIs taken off."""

    def plain(*items, **options):
        dumped = [each.model_dump(mode="json", exclude_none=True, **options) for each in items]
        texts = [json.dumps(each, sort_keys=True) for each in dumped]
        return sorted(text.replace(f'"{name}', '"').replace(f'"{uri}', '"') for text in texts)

    async def note(*step):
        progress.append(step)

    progress, resources = [], (await client.list_resources()).resources
    await client.call_tool(
        f"{name}trigger-long-running-operation", {"duration": 0.3, "steps": 3}, progress_callback=note
    )
    prompt = types.PromptReference(type="ref/prompt", name=f"{name}completable-prompt")
    template = types.ResourceTemplateReference(
        type="ref/resource", uri=f"{uri}demo://resource/dynamic/text/{{resourceId}}"
    )
    links = (await client.call_tool(f"{name}get-resource-links", {"count": 2})).content
    embedded = (await client.call_tool(f"{name}get-resource-reference", {})).content[1].resource
    shown = {"name", "title", "description", "input_schema", "output_schema"}
    return {
        "tools": plain(*(await client.list_tools()).tools, include=shown),
        "prompts": plain(*(await client.list_prompts()).prompts),
        "resources": plain(*resources),
        "templates": plain(*(await client.list_resource_templates()).resource_templates),
        "read": plain(*(await client.read_resource(min(each.uri for each in resources))).contents),
        "prompt": plain(*(await client.get_prompt(f"{name}args-prompt", {"city": "Oslo"})).messages),
        "links": plain(*links),
        "linked": plain(*(await client.read_resource(links[1].uri)).contents, embedded, include={"uri", "mime_type"}),
        "completed": (await client.complete(prompt, {"name": "department", "value": "E"})).completion.values,
        "completed uri": (await client.complete(template, {"name": "resourceId", "value": "1"})).completion.values,
        "progress": progress,
        "instructions": client.instructions.strip()[-500:],
    }


@pytest.fixture(scope="module")
def directly(everything):
    async def scenario(client):
        seen = await tour(client)
        assert all(seen.values()) and len(seen["progress"]) == 3
        return seen

    return run(Client(everything, mode="legacy", elicitation_callback=answering), scenario)


@with_everything
@everywhere
def test_server_everything_is_the_same_through_the_hub(hub, directly, way):
    client = connect(hub, way, token(hub, "capability:invoke:all.*"), elicitation_callback=answering)
    assert run(client, lambda client: tour(client, "all.", "samovar://all/")) == directly


@with_everything
@everywhere
def test_upstreams_of_both_eras_ask_the_user(hub, everything, way):
    async def scenario(client):
        return [str((await client.call_tool(name)).content) for name in ("all.trigger-elicitation-request", "talk.ask")]

    legacy, modern = run(connect(hub, way, token(hub, "capability:*"), elicitation_callback=answering), scenario)
    assert ("Ann, to [all] " in legacy, modern.count("Ann, to [talk] Who?")) == (True, 2)


def modern(hub, secret, method, able=None, **params):
    meta = {f"{PREFIX}protocolVersion": "2026-07-28", f"{PREFIX}clientCapabilities": able or {}}
    headers = {"Authorization": f"Bearer {secret}", "MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method}
    headers |= {"Mcp-Name": params.get("name", ""), "Accept": "application/json, text/event-stream"}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta, **params}}
    return {"method": "POST", "url": f"{hub.url}/mcp", "headers": headers, "json": body, "timeout": 120}


def test_an_answer_counts_once_and_only_from_whoever_was_asked(hub):
    def call(secret, able, **params):
        reply = httpx2.request(**modern(hub, secret, "tools/call", able, name="talk.ask", **params)).json()
        return reply.get("result") or reply["error"]

    ann, bob, able = token(hub, "capability:*"), token(hub, "capability:*"), {"elicitation": {}}
    assert "this client cannot be asked" in call(ann, {})["content"][0]["text"]
    answer = {"question": {"action": "accept", "content": {"name": "Ann"}}}
    again = {"requestState": call(ann, able)["requestState"], "inputResponses": answer}
    assert [call(bob, able, **again)["code"], call(ann, able, arguments={"a": 1}, **again)["code"]] == [-32602] * 2
    last = call(ann, able, **again)["requestState"]
    assert call(ann, able, **again)["code"] == -32602
    assert call(ann, able, requestState=last, inputResponses=answer)["content"][0]["text"] == '["Ann", "Ann"]'


def test_questions_that_nobody_answers_cannot_fill_an_upstreams_lane(hub):
    asking = modern(hub, token(hub, "capability:*"), "tools/call", {"elicitation": {}}, name="talk.ask")
    with httpx2.Client() as http:  # One connection, and so one web worker.
        kinds = [http.request(**asking).json()["result"]["resultType"] for _ in range(MOST_OPEN_QUESTIONS + 1)]
    assert kinds == [*["input_required"] * MOST_OPEN_QUESTIONS, "complete"]


@everywhere
def test_a_cancelled_call_is_cancelled_at_the_upstream(hub, way):
    def cancellations():
        return (hub.folder / "received").read_text().count("notifications/cancelled")

    async def scenario(client):
        async def note(*step):
            started.set()

        before, started = cancellations(), asyncio.Event()
        call = asyncio.create_task(client.call_tool("talk.hang", progress_callback=note))
        await started.wait()
        call.cancel()
        await asyncio.to_thread(until, lambda: cancellations() > before)
        return (await client.call_tool("talk.echo")).is_error

    assert run(connect(hub, way, token(hub, "capability:*")), scenario) is False


@everywhere
def test_a_client_is_told_when_its_lists_change(hub, way):
    made = post(hub, "tokens", name=way.replace(" ", "-"), scopes=["capability:invoke:capability.ping"])
    rows = hub.rest.get("/api/v1/upstream-tools/", params={"upstream": "talk"}).json()["results"]
    [row] = [each["id"] for each in rows if each["kind"] == "prompt"]
    hub.run("grant", "add", "talk", "--token", made["name"])
    told = asyncio.Queue()

    async def scenario(client):
        async def change_until_told():
            # A legacy client opens its stream when it likes, so the first change may come before that.
            for enabled in [False, True] * 50:
                hub.rest.patch(f"/api/v1/upstream-tools/{row}/", json={"enabled": enabled}).raise_for_status()
                await asyncio.sleep(3)

        changing = asyncio.create_task(change_until_told())
        try:
            if "legacy" in way:
                return await told.get()
            async with client.listen(tools_list_changed=True, prompts_list_changed=True) as events:
                return await anext(aiter(events))
        finally:
            changing.cancel()
            hub.rest.patch(f"/api/v1/upstream-tools/{row}/", json={"enabled": True})

    assert "Prompt" in type(run(connect(hub, way, made["secret"], message_handler=told.put), scenario)).__name__


def test_open_streams_hold_no_thread_and_end_with_their_token(hub):
    made = post(hub, "tokens", name="listener", scopes=["capability:*"])
    listening = modern(hub, made["secret"], "subscriptions/listen", notifications={"toolsListChanged": True})
    with httpx2.Client() as http, ExitStack() as stack:
        streams = [stack.enter_context(http.stream(**listening)) for _ in range(2 * WEB_THREADS + 2)]
        assert "result" in http.request(**modern(hub, made["secret"], "tools/call", name="capability.ping")).json()
        hub.run("token", "revoke", "listener")
        assert all(b"subscriptions/acknowledged" in stream.read() for stream in streams)
