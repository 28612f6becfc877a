"""Plain Kafka, without Faust: connections, readers, senders and topic administration."""

from .aiokafka_patches import patch

patch()
