"""Plain Kafka, without Faust: connections, readers, senders and topic administration."""
