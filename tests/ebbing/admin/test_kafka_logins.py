"""OAUTHBEARER and TLS, on one broker with a listener for each case."""

import asyncio
import time

import pytest

from ebbing import Settings
from ebbing.schemas import Misconfigured, Unavailable
from ebbing.streams import topic_names
from harness.certificates import Authority
from harness.deployments import Deployment
from harness.issuer import Issuer, unsigned_token
from harness.servers import HOST, free_ports

OAUTH_LOGIN = (
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
    'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def listeners(launcher, authority, tmp_path_factory):
    """The address of each, by name."""
    server, good = launcher.KafkaServer(tmp_path_factory.mktemp("logins")), authority.issue("broker")
    keys = {
        **dict.fromkeys(["tls", "mutual", "misadvertised", "oauthtls"], good),
        "expired": authority.issue("expired", days_left=-1),
        "elsewhere": authority.issue("elsewhere", host="kafka.example"),
    }
    protocols = dict.fromkeys(keys, "SSL") | {"oauth": "SASL_PLAINTEXT", "oauthtls": "SASL_SSL"}
    addresses = {name: f"{HOST}:{free_ports()[0]}" for name in protocols}
    advertised = addresses | {"misadvertised": addresses["misadvertised"].replace(HOST, "localhost")}
    server.add_listeners(protocols, addresses, advertised)
    server.properties |= {
        "ssl.keystore.type": "PEM",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.file,
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "connections.max.reauth.ms": 3_600_000,  # so a connection is closed once its token has expired
        **{f"listener.name.{name}.ssl.keystore.location": file for name, file in keys.items()},
        **{
            f"listener.name.{name}.oauthbearer.sasl.jaas.config": OAUTH_LOGIN
            for name in ("oauth", "oauthtls")
        },
    }
    with server:
        yield addresses | {"plain": server.address}
        server.kill()


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


@pytest.fixture
def oidc(issuer, listeners):
    return {
        "kafka": listeners["oauth"],
        "kafka_mechanism": "OAUTHBEARER",
        "kafka_oauth_token_url": issuer.url,
        "kafka_oauth_client_id": issuer.client_id,
        "kafka_oauth_client_secret": issuer.secret,
        "kafka_oauth_scope": "kafka",
        "kafka_oauth_extensions": "logicalCluster=lkc-1,identityPoolId=pool-1",
    }


async def log_in(**settings):
    await topic_names(Settings.load(**settings).connection)


async def test_a_cluster_worker_outlives_its_tokens(oidc, issuer, listeners, authority, cluster, tmp_path):
    issuer.lifetime = 4
    login = oidc | {"kafka": listeners["oauthtls"], "kafka_ca_file": authority.file}
    with Deployment(tmp_path, cluster.env, partitions=1, reply_partitions=1, **login) as deployment:
        worker = deployment.worker()
        await asyncio.sleep(issuer.lifetime + 1)
        async with deployment.client() as client:
            await client.add("I am allergic to penicillin.", user_id="ann", wait=True)
            assert await client.search("ann", "penicillin")
        assert worker.process.poll() is None
    assert not any(secret in worker.output.read_text() for secret in [issuer.secret, *issuer.issued])


async def test_one_token_serves_the_clients_of_every_loop(oidc, issuer):
    connections = [Settings.load(**oidc).connection for _ in range(4)]
    await asyncio.gather(*(asyncio.to_thread(asyncio.run, topic_names(one)) for one in connections))
    assert issuer.calls == 1
    extensions = connections[0].tokens.extensions()
    assert extensions == {"logicalCluster": "lkc-1", "identityPoolId": "pool-1"}


async def test_a_token_is_renewed_early_and_serves_while_the_issuer_is_down(oidc, issuer, monkeypatch):
    tokens, start = Settings.load(**oidc).connection.tokens, time.time()

    async def after(seconds):
        monkeypatch.setattr(time, "time", lambda: start + seconds)
        return await tokens.token()

    first = await after(0)
    assert await after(2800) == first
    issuer.down = True
    assert await after(3000) == await after(3001) == first and issuer.calls == 2
    with pytest.raises(Exception, match="answered 503"):
        await after(3601)
    issuer.down = False
    assert await after(3610) != first


async def test_an_issuer_that_is_down_is_an_outage(oidc, issuer):
    issuer.down = True
    with pytest.raises(Unavailable, match="EBBING_KAFKA_OAUTH_TOKEN_URL answered 503"):
        await log_in(**oidc)
    with pytest.raises(Unavailable, match="no answer from EBBING_KAFKA_OAUTH_TOKEN_URL"):
        await log_in(**oidc | {"kafka_oauth_token_url": f"http://{HOST}:{free_ports()[0]}"})


async def test_a_refused_secret_or_token_stops_a_cluster_worker(oidc, issuer, listeners, unstarted, ebbing):
    for settings, named in [
        ({"kafka_oauth_client_secret": "hunter2"}, "EBBING_KAFKA_OAUTH_CLIENT_SECRET"),
        ({"kafka_oauth_scope": ""}, "(400 invalid_scope): check EBBING_KAFKA_OAUTH_SCOPE"),
        ({"kafka_oauth_scope": "billing"}, "refused the token: check EBBING_KAFKA_OAUTH_TOKEN_URL"),
        ({"kafka_oauth_token_url": f"{issuer.url}s"}, "(404): check EBBING_KAFKA_OAUTH_TOKEN_URL"),
        ({"kafka": listeners["plain"]}, "takes no login"),
    ]:
        status, output = await ebbing(unstarted, "worker", **oidc | settings)
        assert status == 1 and named in " ".join(output.split())
        assert not any(secret in output for secret in ["hunter2", issuer.secret, *issuer.issued])


class AsyncProvider:
    def __init__(self):
        self.loops = set()

    async def token(self):
        self.loops.add(asyncio.get_running_loop())
        assert len(self.loops) == 1
        return unsigned_token("kafka")


def failing_provider():
    raise PermissionError("hunter2")


async def test_a_provider_of_ones_own(listeners, tmp_path, monkeypatch):
    (tmp_path / "own_signer.py").write_text(f"def token(): return {unsigned_token('kafka')!r}")
    monkeypatch.syspath_prepend(tmp_path)
    own = {"kafka": listeners["oauth"], "kafka_mechanism": "OAUTHBEARER"}
    for provider in ("own_signer:token", AsyncProvider):
        await log_in(**own, kafka_oauth_provider=provider)
    for provider, told in [
        ("own_signer:missing", "PROVIDER: cannot load it"),
        (failing_provider, "PROVIDER raised PermissionError$"),
        (lambda: ("token", 900), "PROVIDER must return the token"),
        (lambda: unsigned_token("kafka", -60), "refused the token: check EBBING_KAFKA_OAUTH_PROVIDER"),
    ]:
        with pytest.raises(Misconfigured, match=told):
            await log_in(**own, kafka_oauth_provider=provider)


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"kafka_mechanism": "PLAIN"}, "need EBBING_KAFKA_MECHANISM=OAUTHBEARER"),
        ({"kafka_oauth_client_secret": None}, "needs either"),
        ({"kafka_oauth_provider": "a:b"}, "needs either"),
        ({"kafka_username": "a", "kafka_password": "b"}, "takes no EBBING_KAFKA_USERNAME"),
        ({"kafka_oauth_extensions": "lkc-1"}, "name=value"),
    ],
)
def test_half_a_login_or_two_are_refused(oidc, settings, told):
    with pytest.raises(Misconfigured, match=told):
        Settings.load(**oidc | settings)


@pytest.mark.parametrize(
    ("listener", "told"),
    [
        ("expired", r"out of date \(certificate has expired\)"),
        ("elsewhere", "for another host .*127.0.0.1"),
        ("misadvertised", "at localhost:.* for another host .*advertised listeners"),
        ("plain", "does not speak TLS"),
        ("mutual", "wants a client certificate .*EBBING_KAFKA_CERT_FILE"),
        ("oauthtls", "wants a login"),
    ],
)
async def test_the_reason_for_a_tls_failure_is_told(listeners, authority, listener, told):
    with pytest.raises(Misconfigured, match=told):
        await log_in(kafka=listeners[listener], kafka_ca_file=authority.file)


async def test_mutual_tls_takes_only_a_certificate_that_the_broker_trusts(listeners, authority, tmp_path):
    mutual = {"kafka": listeners["mutual"], "kafka_ca_file": authority.file}
    await log_in(**mutual, kafka_cert_file=authority.issue("client"))
    for refused in (Authority(tmp_path).issue("stranger"), authority.issue("old", days_left=-1)):
        with pytest.raises(Misconfigured, match="wants a client certificate that it trusts"):
            await log_in(**mutual, kafka_cert_file=refused)


async def test_a_cluster_worker_and_doctor_tell_the_same_tls_failure(listeners, unstarted, ebbing):
    for settings, told in [({}, "expects TLS"), ({"kafka_tls": True}, "unable to get local issuer")]:
        for command in ("worker", "doctor"):
            status, output = await ebbing(unstarted, command, kafka=listeners["tls"], **settings)
            assert status == 1 and told in " ".join(output.split())


async def test_a_closed_port_is_an_outage_with_tls_or_without():
    for tls in (True, False):
        with pytest.raises(Unavailable):
            await log_in(kafka=f"{HOST}:{free_ports()[0]}", kafka_tls=tls)
