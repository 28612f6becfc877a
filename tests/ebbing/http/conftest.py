from contextlib import AsyncExitStack

import httpx
import pytest

from ebbing.http import create_app
from harness.deployments import Deployment


@pytest.fixture
async def serve_in_process():
    async with AsyncExitStack() as stack:

        async def serve(client, api_key=None):
            transport = httpx.ASGITransport(create_app(client, api_key))
            return await stack.enter_async_context(
                httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:8000")
            )

        yield serve


@pytest.fixture
async def http(serve_in_process, embedded):
    return await serve_in_process(embedded)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """A real `ebbing serve` with a key, shared: use a `user` of your own."""
    with Deployment(tmp_path_factory.mktemp("server"), api_key="a-key-for-tests") as deployment:
        yield deployment.server()


@pytest.fixture
def key(server):
    return server.env["EBBING_API_KEY"]
