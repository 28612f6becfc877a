"""Every setting. Each is read from the environment as `EBBING_` and its name in capitals."""

import re
import ssl
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    BeforeValidator,
    Field,
    FilePath,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from ebbing import streams
from ebbing.schemas import Misconfigured, Policy, describe, digest


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
Url = Annotated[str, Field(pattern=r"^https?://[^/\s]+")]
Port = Annotated[int, Field(ge=1, le=65_535)]
_DAY = 86_400


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="EBBING_", env_ignore_empty=True, frozen=True, populate_by_name=True, extra="forbid"
    )

    data: Path = Field(user_data_path("ebbing"), description="The embedded runtime's folder.")
    url: Url | None = Field(None, description="An `ebbing serve` for the client and the CLI to talk to.")
    api_key: SecretStr | None = Field(None, description="The HTTP server's bearer token.")

    kafka: Names = Field((), description="Brokers, as `host:port,…`. Selects the cluster runtime.")
    kafka_tls: bool = Field(False, description="Connect with TLS. Implied by a CA or a certificate.")
    kafka_ca_file: FilePath | None = Field(None, description="Trust this CA instead of the system's.")
    kafka_cert_file: FilePath | None = Field(None, description="A client certificate, in PEM.")
    kafka_key_file: FilePath | None = Field(None, description="Its key, if not in the same file.")
    kafka_username: str | None = Field(None, description="Turns SASL on.")
    kafka_password: SecretStr | None = Field(None, description="The SASL password.")
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = Field(
        "PLAIN", description="`PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` or `OAUTHBEARER`."
    )
    kafka_oauth_token_url: Url | None = Field(None, description="An OIDC provider's token endpoint.")
    kafka_oauth_client_id: str | None = Field(None, description="The client to ask for tokens as.")
    kafka_oauth_client_secret: SecretStr | None = Field(None, description="That client's secret.")
    kafka_oauth_scope: str | None = Field(None, description="The scope to ask for, if any.")
    kafka_oauth_extensions: Names = Field((), description="SASL extensions, as `name=value,…`.")
    kafka_oauth_provider: Any = Field(None, description="Your own source of tokens, as `pkg.module:name`.")
    topic_prefix: str = Field(
        "ebbing.", pattern=r"^[\w.-]+$", description="Begins each topic and group name."
    )
    turn_topics: Names = Field((), description="Existing topics to read turns from as well.")
    partitions: PositiveInt = Field(12, description="For new topics; the most workers that a role can use.")
    reply_partitions: PositiveInt = Field(24, description="For new reply topics.")
    replication: PositiveInt | None = Field(None, description="For new topics; by default up to 3.")
    retention_seconds: PositiveFloat = Field(7 * _DAY, description="Turns, requests, commands, dead letters.")
    audit_window_seconds: PositiveFloat = Field(7 * _DAY, description="Every change stays this long.")
    erasure_target_seconds: PositiveFloat = Field(14 * _DAY, description="The maximum compaction lag.")
    broker_delay_seconds: PositiveFloat = Field(900, description="Allowed for the broker's cleaners to run.")
    outcome_retention_seconds: PositiveFloat = Field(
        30 * _DAY, description="How long a turn or request is known as applied. Must exceed any replay."
    )

    weaviate: Url | None = Field(None, description="Weaviate's URL; `https` turns TLS on.")
    weaviate_grpc_host: str | None = Field(
        None, description="If not the URL's host, or Weaviate Cloud's for it."
    )
    weaviate_grpc_port: Port | None = Field(None, description="If not 50051, or 443 on Weaviate Cloud.")
    weaviate_api_key: SecretStr | None = Field(None, description="Weaviate's API key.")
    weaviate_replication: PositiveInt | None = Field(
        None, description="For new collections; by default the server's."
    )

    openai_api_key: SecretStr | None = Field(
        None, validation_alias="OPENAI_API_KEY", description="This or the next selects the LLM extractor."
    )
    openai_base_url: Url | None = Field(
        None, validation_alias="OPENAI_BASE_URL", description="Any OpenAI-compatible endpoint."
    )
    llm_model: str = Field("gpt-6-luna", description="The model that extracts and judges.")
    llm_concurrency: PositiveInt = Field(64, description="LLM calls in flight, per process.")
    llm_timeout_seconds: PositiveFloat = Field(60, description="For one LLM call.")
    embedding_model: str | None = Field(
        None, description="An OpenAI embedding model, instead of local MiniLM."
    )
    model_dir: Path | None = Field(None, description="A copy of the MiniLM repository, for use offline.")

    multilingual: bool | None = Field(
        None, description="Read other languages with a second model. On, unless only MiniLM has a folder."
    )
    multilingual_model_dir: Path | None = Field(None, description="A copy of that model's repository.")
    extractor: Any = Field(None, description="Your own extractor, as `pkg.module:name`.")
    embedder: Any = Field(None, description="Your own embedder, as `pkg.module:name`.")

    profile: str = Field("default", description="A shipped profile's name, or a TOML file.")
    policy: Policy = Field("balanced", description="Ranking, where a query names none.")
    reconciliation: Literal["rules", "bands"] = Field("rules", description="`bands` decides by cosine alone.")
    cache_mb: PositiveFloat = Field(256, description="RAM for recall's working sets.")
    sweep_seconds: PositiveFloat = Field(60, description="Between the evictor's sweeps.")

    metrics_host: str = Field("127.0.0.1", description="Where a worker serves health and metrics.")
    metrics_port: Port | None = Field(None, description="Off unless set.")
    log_format: Literal["text", "json"] | None = Field(
        None, description="By default JSON, unless on a terminal."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.weaviate and not self.kafka:
            raise ValueError("EBBING_WEAVIATE is set but EBBING_KAFKA is not: set both, or neither")
        if bool(self.kafka_username) != bool(self.kafka_password):
            raise ValueError("set both EBBING_KAFKA_USERNAME and EBBING_KAFKA_PASSWORD, or neither")
        if self.embedder and self.embedding_model:
            raise ValueError("set EBBING_EMBEDDER or EBBING_EMBEDDING_MODEL, not both")
        if self.audit_window_seconds > self.erasure_target_seconds:
            raise ValueError("the audit window cannot be longer than the erasure target")
        if self.outcome_retention_seconds <= self.retention_seconds:
            raise ValueError("outcomes must be kept longer than turns, or a replay would apply them twice")
        return self

    @model_validator(mode="after")
    def _one_kafka_login(self) -> Self:
        oidc = (self.kafka_oauth_token_url, self.kafka_oauth_client_id, self.kafka_oauth_client_secret)
        if self.kafka_mechanism != "OAUTHBEARER":
            if any((*oidc, self.kafka_oauth_scope, self.kafka_oauth_extensions, self.kafka_oauth_provider)):
                raise ValueError("the EBBING_KAFKA_OAUTH_ settings need EBBING_KAFKA_MECHANISM=OAUTHBEARER")
        elif self.kafka_username:
            raise ValueError("OAUTHBEARER takes no EBBING_KAFKA_USERNAME or EBBING_KAFKA_PASSWORD")
        elif any(oidc) if self.kafka_oauth_provider else not all(oidc):
            raise ValueError(
                "OAUTHBEARER needs either EBBING_KAFKA_OAUTH_TOKEN_URL, EBBING_KAFKA_OAUTH_CLIENT_ID and "
                "EBBING_KAFKA_OAUTH_CLIENT_SECRET, or EBBING_KAFKA_OAUTH_PROVIDER"
            )
        if not all(re.fullmatch(r"(?!auth=)[A-Za-z]+=[!-~]+", pair) for pair in self.kafka_oauth_extensions):
            raise ValueError("EBBING_KAFKA_OAUTH_EXTENSIONS must be name=value pairs, with names of letters")
        return self

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """From the environment. Naming a data folder or a URL chooses that over what the environment names."""
        given = {name: value for name, value in overrides.items() if value is not None}
        if given.keys() & {"data", "url", "kafka"}:
            given = {"url": None} | ({} if "kafka" in given else {"kafka": (), "weaviate": None}) | given
        try:
            return cls(**given)
        except ValidationError as error:
            raise Misconfigured(
                f"settings: {describe(error).removeprefix('record: Value error, ')}"
            ) from None

    @property
    def uses_llm(self) -> bool:
        return bool(self.openai_api_key or self.openai_base_url)

    @property
    def extracts_locally(self) -> bool:
        return not (self.uses_llm or self.extractor)

    @property
    def reads_other_languages(self) -> bool:
        """Who gives MiniLM as a folder is offline, and could not download the other model."""
        offline = self.model_dir and not self.multilingual_model_dir
        return not offline if self.multilingual is None else self.multilingual

    @property
    def source(self) -> str:
        """The CloudEvents `source` of this deployment."""
        return f"/ebbing/{self.topic_prefix.strip('.') if self.kafka else 'embedded'}"

    @property
    def collection(self) -> str:
        """Deployments with different prefixes never share a Weaviate collection: this begins their names."""
        if self.topic_prefix == "ebbing.":
            return "Ebbing"
        return f"Ebbing_{re.sub(r'[^A-Za-z0-9]', '', self.topic_prefix)}_{digest(self.topic_prefix)[:6]}"

    @property
    def topics(self) -> "streams.Topics":
        return streams.Topics(
            prefix=self.topic_prefix,
            other_turn_topics=self.turn_topics,
            partitions=self.partitions,
            reply_partitions=self.reply_partitions,
            retention=timedelta(seconds=self.retention_seconds),
            audit_window=timedelta(seconds=self.audit_window_seconds),
            erasure_target=timedelta(seconds=self.erasure_target_seconds),
            broker_delay=timedelta(seconds=self.broker_delay_seconds),
        )

    @property
    def connection(self) -> "streams.Connection":
        if not self.kafka:
            raise Misconfigured("this needs Kafka: set EBBING_KAFKA to host:port")
        tls = None
        if self.kafka_tls or self.kafka_ca_file or self.kafka_cert_file:
            try:
                tls = ssl.create_default_context(cafile=self.kafka_ca_file)
                if self.kafka_cert_file:
                    tls.load_cert_chain(self.kafka_cert_file, self.kafka_key_file)
            except ssl.SSLError as error:
                raise Misconfigured(f"cannot read the Kafka TLS files: {error}") from None
        login = (self.kafka_mechanism, self.kafka_username, reveal(self.kafka_password))
        return streams.Connection(self.kafka, tls, *login, self._kafka_tokens())

    def _kafka_tokens(self) -> "streams.Tokens | None":
        url, extensions = self.kafka_oauth_token_url, self.kafka_oauth_extensions
        if self.kafka_oauth_provider:
            return streams.own_tokens(self.kafka_oauth_provider, extensions)
        if url and self.kafka_oauth_client_id and (secret := reveal(self.kafka_oauth_client_secret)):
            client = (self.kafka_oauth_client_id, secret)
            return streams.oidc_tokens(url, client, self.kafka_oauth_scope, extensions, self.kafka_ca_file)
        return None


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
