"""Real Kafka and Weaviate for tests, benchmarks and demos. Not part of the wheel."""

from .clusters import Cluster, cluster, why_no_cluster
from .installs import HarnessError, why_no_launcher
from .kafka import KafkaServer
from .nodes import kafka_nodes, weaviate_nodes
from .relay import Relay
from .weaviate import WeaviateServer

__all__ = [
    "Cluster",
    "HarnessError",
    "KafkaServer",
    "Relay",
    "WeaviateServer",
    "cluster",
    "kafka_nodes",
    "weaviate_nodes",
    "why_no_cluster",
    "why_no_launcher",
]
