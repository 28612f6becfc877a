"""One client interface, over HTTP, over Kafka and without `await`."""
