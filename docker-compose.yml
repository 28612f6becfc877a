# One machine's stack. `make up` writes random keys to .env and starts it.
name: ebbing

x-settings: &settings
  EBBING_KAFKA: kafka:19092
  EBBING_WEAVIATE: http://weaviate:8080
  EBBING_WEAVIATE_API_KEY: &weaviate-key ${EBBING_WEAVIATE_API_KEY:?set it in .env, or run make up}
  # Passed on only when set, in the shell or in .env.
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
  EBBING_LLM_MODEL:
  EBBING_MULTILINGUAL:
  EBBING_PROFILE:

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

x-ebbing: &ebbing
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka: {condition: service_healthy}
    weaviate: {condition: service_healthy}

x-worker: &worker
  <<: *ebbing
  environment:
    <<: *settings
    EBBING_METRICS_PORT: 9464
  healthcheck:
    <<: *checks
    test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:9464/readyz', trust_env=False).raise_for_status()"]

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: 1
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      <<: *checks
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]

  weaviate:
    image: semitechnologies/weaviate:1.35.2
    command: [--host, 0.0.0.0, --port, "8080", --scheme, http]
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:50051:50051"]
    volumes: ["weaviate:/var/lib/weaviate"]
    environment:
      PERSISTENCE_DATA_PATH: /var/lib/weaviate
      # Deleted text stays in the data files until a clean-up reaches it.
      PERSISTENCE_LSM_SEGMENTS_CLEANUP_INTERVAL_HOURS: 1
      DISABLE_TELEMETRY: "true"
      GO_PROFILING_DISABLE: "true"
      API_BASED_MODULES_DISABLED: "true"
      AUTOSCHEMA_ENABLED: "false"
      # The node knows itself by loopback, which outlasts a change of the container's address.
      CLUSTER_HOSTNAME: node1
      CLUSTER_IN_LOCALHOST: "true"
      CLUSTER_BIND_ADDR: 127.0.0.1
      CLUSTER_ADVERTISE_ADDR: 127.0.0.1
      CLUSTER_BASIC_AUTH_USERNAME: ebbing
      CLUSTER_BASIC_AUTH_PASSWORD: ${WEAVIATE_CLUSTER_PASSWORD:?set it in .env, or run make up}
      RAFT_BOOTSTRAP_EXPECT: 1
      AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED: "false"
      AUTHENTICATION_APIKEY_ENABLED: "true"
      AUTHENTICATION_APIKEY_ALLOWED_KEYS: *weaviate-key
      AUTHENTICATION_APIKEY_USERS: ebbing
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/v1/.well-known/ready"]

  extract:
    <<: *worker
    command: [worker, --role, extract]

  consolidate:
    <<: *worker
    command: [worker, --role, consolidate]

  recall:
    <<: *worker
    command: [worker, --role, recall]

  reinforce:
    <<: *worker
    command: [worker, --role, reinforce]

  evict:
    <<: *worker
    command: [worker, --role, evict]

  http:
    <<: *ebbing
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    environment:
      <<: *settings
      EBBING_API_KEY: ${EBBING_API_KEY:?set it in .env, or run make up}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False).raise_for_status()"]

volumes:
  kafka:
  weaviate:
