"""A user's own extractor and embedder, by way of the two examples."""

from pathlib import Path

import pytest

import ebbing
from ebbing.schemas import Invalid, Misconfigured
from harness.deployments import Deployment

EXAMPLES = Path(__file__).parents[2] / "examples"
PATHS = {"extractor": "custom_extractor:Labels", "embedder": "custom_embedder:Trigrams"}


async def talk(client, user):
    for text in ["I live in Graz.\nfavourite seat: aisle\nmeal: kosher", "favourite seat: window"]:
        await client.add(text, user_id=user, wait=True)
    held = {(m.fact, m.source) for m in await client.memories(user)}
    assert held == {("favourite seat: window", "labels"), ("meal: kosher", "labels")}
    assert (await client.search(user, "kosherr"))[0].fact == "meal: kosher"  # only trigrams can spell


async def test_objects_are_used_and_so_is_their_judge(tmp_path, monkeypatch, user):
    monkeypatch.syspath_prepend(EXAMPLES)
    from custom_embedder import Trigrams
    from custom_extractor import Labels

    async with ebbing.connect(data=tmp_path, extractor=Labels(), embedder=Trigrams()) as client:
        await talk(client, user)
    with pytest.raises(Misconfigured, match="embedded with trigrams-512"):
        await ebbing.connect(data=tmp_path).__aenter__()


async def test_a_worker_on_a_cluster_takes_import_paths(cluster, tmp_path, monkeypatch, user):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES))
    with Deployment(tmp_path, cluster.env, **PATHS) as deployment:
        deployment.worker()
        async with deployment.client() as client:
            await talk(client, user)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"extractor": "no.such:thing"}, "EBBING_EXTRACTOR: cannot load 'no.such:thing'"),
        ({"embedder": object()}, "EBBING_EMBEDDER: object lacks check, close, embed"),
        ({"extractor": ebbing.Extractor}, "EBBING_EXTRACTOR: cannot load"),
        ({"extractor": object(), "url": "http://127.0.0.1:1"}, "models run in the server"),
    ],
)
async def test_what_cannot_be_used_is_refused(tmp_path, settings, message):
    with pytest.raises(Misconfigured, match=message):
        await ebbing.connect(data=tmp_path, **settings).__aenter__()


@pytest.mark.parametrize(("option", "hint"), [("top_k", "top_n"), ("agent_id", "filters=")])
async def test_a_misspelt_query_option_is_refused(embedded, option, hint):
    with pytest.raises(Invalid, match=hint):
        await embedded.search("ann", "bees", **{option: 1})
