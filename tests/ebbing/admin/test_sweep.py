from datetime import UTC, datetime, timedelta


async def test_a_dry_run_tells_what_a_sweep_then_does(folder, ebbing):
    async with folder.client() as client:
        long_ago = datetime.now(UTC) - timedelta(days=35)
        await client.remember("ann", "Painting the shed.", tier="short", timestamp=long_ago)
        await client.remember("bob", "Learning a sonata.", tier="short")
        await client.remember("bob", "Keeps bees.", tier="long")
    status, output = await ebbing(folder, "sweep", "--dry-run", "--days", "30")
    assert status == 0 and "memories 2, users 2" in output and "2  short     lifetime over" in output
    assert "memories 1, users 1" in (await ebbing(folder, "sweep", "--dry-run"))[1]
    assert (await ebbing(folder, "sweep", "--days", "30"))[0] == 2
    assert await ebbing(folder, "sweep") == (0, "swept\n")
    assert "memories 0" in (await ebbing(folder, "sweep", "--dry-run"))[1]


async def test_a_folder_with_no_data_is_not_taken_for_an_empty_store(folder, ebbing):
    status, output = await ebbing(folder, "sweep", "--dry-run")
    assert status == 1 and "holds no Ebbing data" in output
