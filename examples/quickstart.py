import ebbing

with ebbing.connect_blocking() as memory:
    memory.add("I'm allergic to peanuts. I live in Lisbon.", user_id="alice", wait=True)
    print(memory.context("alice", "Where do I live?").context)
