"""What the chart renders, and what it refuses."""

import json
import re
from collections.abc import Iterator
from ipaddress import ip_address, ip_network

import pytest
import yaml

from chart import CHART, LEAST, REPOSITORY, Failed, Json, render, run, selects

PROXY = 'trustedProxies=["10.0.0.0/24"]'
CLUSTER = 'networkPolicy.clusterNetworks=["10.244.0.0/16", "34.118.224.0/20", "2a01:4f8:1::/56", "fd00:10::/56"]'
FREE_FORM = {"labels", "podSecurityContext", "requests", "limits"}


def pods(resources: dict[str, Json]) -> dict[str, Json]:
    templates = [each.get("spec", {}).get("template") or each for each in resources.values()]
    found = [each for each in templates if "containers" in each.get("spec", {})]
    return {each["metadata"]["labels"]["app.kubernetes.io/component"]: each for each in found}


def sections(values: Json, path: str = "") -> Iterator[str]:
    yield path
    for key, value in values.items():
        if isinstance(value, dict) and value and key not in FREE_FORM:
            yield from sections(value, f"{path}{key}.")


def test_lint_and_versions() -> None:
    run("helm", "lint", "--strict", CHART, "--values", "-", stdin=json.dumps(LEAST))
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f'\nversion = "{version}"' in (REPOSITORY / "Cargo.toml").read_text()
    images = {pod["spec"]["containers"][0]["image"] for pod in pods(render()).values()}
    assert images == {f"registry.example.com/longarm:{version}"}


@pytest.mark.parametrize("section", list(sections(yaml.safe_load((CHART / "values.yaml").read_text()))))
def test_unknown_keys_are_refused(section: str) -> None:
    with pytest.raises(Failed, match="(?i)additional propert.*misspelt"):
        render(f"{section}misspelt=1")


@pytest.mark.parametrize(
    "setting",
    [
        'publicUrl="https://example.com/longarm"',
        'image.repository="example.com/longarm:1"',
        'executor.allowNetworks=["10.0.0.1"]',
        'executor.allowNetworks=["10.0.0.256/24"]',
        'oauth.clientUrls=["example.com"]',
        "api.replicas=0",
        "networkPolicy.dnsTo=[]",
        'networkPolicy.metricsFrom=[{"namespace": "monitoring"}]',
    ],
)
def test_malformed_values_are_refused(setting: str) -> None:
    with pytest.raises(Failed, match="specifications of the schema"):
        render(setting)


@pytest.mark.parametrize(
    ("remedy", "settings"),
    [
        ("build deploy/Containerfile", ['image.repository=""']),
        ("image.digest are both set. Keep one", ['image.tag="1"', f'image.digest="sha256:{"0" * 64}"']),
        ("Set the URL at which", ['publicUrl=""']),
        ("Use https://", ['publicUrl="http://longarm.example.com"']),
        ("URL of your Postgres", ['postgres.existingSecret=""']),
        ("URL of your Redis", ['redis.existingSecret=""']),
        ("Set a short fullnameOverride", [f'fullnameOverride="{"x" * 55}"']),
        ("both enabled. Keep one", ["ingress.enabled=true", "httpRoute.enabled=true"]),
        (
            "Set ingress.annotations",
            [PROXY, "ingress.enabled=true", 'ingress.className="alb"', 'ingress.annotations={"a": "b"}'],
        ),
        ("Set your Gateway", [PROXY, "httpRoute.enabled=true"]),
        ("Set the network of the proxy", ["ingress.enabled=true", 'ingress.className="nginx"']),
        ("Set both", ['mail.from="a@example.com"']),
        ("Set mail.existingSecret", ["openSignUp=true"]),
        ("Set oidc.issuer", ['oidc.clientId="longarm"']),
        ("every Secret is named. Remove it", ["secrets.generate=true"]),
        ("Create them yourself", ["secrets.generate=true", 'secrets.master=""']),
        ("Set networkPolicy.clusterNetworks", ['executor.allowNetworks=["10.0.0.0/8"]']),
        ("Remove it from executor.allowNetworks", [CLUSTER, 'executor.allowNetworks=["10.244.3.0/24"]']),
        ("Remove it from executor.allowNetworks", [CLUSTER, 'executor.allowNetworks=["169.254.0.0/16"]']),
        ("Remove it from executor.allowNetworks", [CLUSTER, 'executor.allowNetworks=["FE80:0::/64"]']),
        ("Set networkPolicy.metricsFrom", ["monitoring.serviceMonitor.enabled=true"]),
        ("to networkPolicy.executorEgress", ['otlpEndpoint="http://collector:4317"']),
        ("Set monitoring.serviceMonitor.enabled", ["monitoring.rules.enabled=true"]),
        ("Raise maxReplicas", ["api.autoscaling.enabled=true", "api.autoscaling.minReplicas=11"]),
        ("Set api.resources.requests.cpu", ["api.autoscaling.enabled=true", "api.resources.requests.cpu=null"]),
        ("Lower it, or add replicas", ["executor.maxUnavailable=2"]),
        ("chart's own. Remove it", ['api.podLabels={"app.kubernetes.io/component": "executor"}']),
        ("a value of its own", ['executor.extraEnv=[{"name": "LONGARM_ALLOW_NETWORK", "value": "0.0.0.0/0"}]']),
        ("a value of its own", ['api.extraEnv=[{"name": "LONGARM_TICKET_KEYS", "value": "x"}]']),
        ("Set providerKey.existingSecret", ['providerKey.passphraseKey="passphrase"']),
        ("provider's key in a Secret of its own", ['providerKey.existingSecret="own-tickets"']),
        (
            "provider's key in a Secret of its own",
            [
                'providerKey.existingSecret="fleet"',
                'api.extraVolumes=[{"name": "x", "secret": {"secretName": "fleet"}}]',
            ],
        ),
        ("a Secret of its own", ['secrets.api="own-master"']),
        ("a Secret of its own", ['api.extraVolumes=[{"name": "x", "secret": {"secretName": "own-master"}}]']),
        (
            "a Secret of its own",
            ['api.extraEnv=[{"name": "X", "valueFrom": {"secretKeyRef": {"name": "own-master"}}}]'],
        ),
    ],
)
def test_a_contradiction_fails_with_its_remedy(remedy: str, settings: list[str]) -> None:
    with pytest.raises(Failed, match=re.escape(remedy)):
        render(*settings)


def test_each_pod_gets_only_its_own_secrets() -> None:
    resources = render('providerKey.existingSecret="fleet"', 'providerKey.passphraseKey="passphrase"')
    given = {
        component: {
            f"{source['secret']['name']}/{item['key']}"
            for volume in pod["spec"]["volumes"]
            for source in volume["projected"]["sources"]
            for item in source["secret"]["items"]
        }
        for component, pod in pods(resources).items()
    }
    replica = {"postgres/url", "redis/url", "own-tickets/ticket-keys", "own-tls/ca.crt"}
    replica |= {"own-api/fingerprint-keys", "own-api/operator-token"}
    executor = {"own-master/master-secret", "own-tickets/ticket-keys", "own-tls/tls.crt", "own-tls/tls.key"}
    executor |= {"fleet/ssh-privatekey", "fleet/passphrase"}
    assert given == {"api": replica, "test": replica, "executor": executor, "migrate": {"postgres/url"}}
    assert not any(name.startswith("Secret/") for name in resources)
    assert not any(pod["spec"]["automountServiceAccountToken"] for pod in pods(resources).values())


def test_services_budgets_and_deployments_select_one_tier() -> None:
    resources = render()
    for name, resource in resources.items():
        if resource["kind"] in ("Service", "PodDisruptionBudget", "Deployment"):
            selector = resource["spec"]["selector"].get("matchLabels", resource["spec"]["selector"])
            chosen = [key for key, pod in pods(resources).items() if selects(selector, pod["metadata"]["labels"])]
            assert chosen == ["executor" if name.endswith("executor") else "api"], name


def test_only_the_public_listener_is_exposed_and_long_calls_fit() -> None:
    resources = render('service.type="LoadBalancer"', full=True)
    exposed = [each["spec"]["ports"] for each in resources.values() if each.get("spec", {}).get("type")]
    assert exposed == [[{"name": "http", "port": 8080, "targetPort": "http"}]]
    ingress = resources["Ingress/longarm-api"]
    [path] = ingress["spec"]["rules"][0]["http"]["paths"]
    assert path["backend"]["service"] == {"name": "longarm-api", "port": {"name": "http"}}
    assert ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-read-timeout"] == "360"
    assert ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-next-upstream"] == "off"
    assert ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/enable-access-log"] == "false"
    route = render(PROXY, 'httpRoute={"enabled": true, "parentRefs": [{"name": "public"}]}')["HTTPRoute/longarm-api"]
    rule, tunnel = route["spec"]["rules"]
    assert tunnel == {
        "matches": [{"path": {"type": "Exact", "value": "/agent/tunnel"}}],
        "backendRefs": rule["backendRefs"],
        "timeouts": {"request": "0s", "backendRequest": "0s"},
    }
    assert (rule["backendRefs"], rule["timeouts"]["request"]) == ([{"name": "longarm-api", "port": 8080}], "360s")


def test_grace_periods_follow_the_drain() -> None:
    found = pods(render("executor.drainSeconds=1000"))
    assert [found[tier]["spec"]["terminationGracePeriodSeconds"] for tier in ("api", "executor")] == [360, 1050]
    assert {"name": "LONGARM_DRAIN", "value": "1000s"} in found["executor"]["spec"]["containers"][0]["env"]


def test_allowed_clients_reach_the_replicas() -> None:
    urls = ["https://a.example.com/client.json", "https://b.example.com/client.json"]
    api = pods(render(f"oauth.clientUrls={json.dumps(urls)}", 'oauth.clientHosts=["c.example.com"]'))["api"]
    variables = api["spec"]["containers"][0]["env"]
    assert {"name": "LONGARM_OAUTH_CLIENT_URL", "value": ",".join(urls)} in variables
    assert {"name": "LONGARM_OAUTH_CLIENT_HOST", "value": "c.example.com"} in variables


def test_only_replicas_reach_executors_and_nobody_the_operator_api() -> None:
    resources = render()
    for component, pod in pods(resources).items():
        policy = resources[f"NetworkPolicy/longarm-{component}"]["spec"]
        assert selects(policy["podSelector"]["matchLabels"], pod["metadata"]["labels"])
        assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert resources["NetworkPolicy/longarm-api"]["spec"]["ingress"] == [{"ports": [{"port": 8080, "protocol": "TCP"}]}]
    [rule] = resources["NetworkPolicy/longarm-executor"]["spec"]["ingress"]
    assert rule["ports"] == [{"port": 8090, "protocol": "TCP"}]
    ours = {"app.kubernetes.io/name": "longarm", "app.kubernetes.io/instance": "longarm"}
    peers = [{"podSelector": {"matchLabels": ours | {"app.kubernetes.io/component": each}}} for each in ("api", "test")]
    assert rule["from"] == peers


def reachable(addresses: str, *settings: str) -> list[str]:
    """Judges the rendered policy; nothing is dialled."""
    dns, servers = render(*settings)["NetworkPolicy/longarm-executor"]["spec"]["egress"]
    assert {port["port"] for port in dns["ports"]} == {53}
    assert [peer["podSelector"] for peer in dns["to"]] == [{"matchLabels": {"k8s-app": "kube-dns"}}]
    blocks = [peer["ipBlock"] for peer in servers["to"]]

    def within(address: str, networks: list[str]) -> bool:
        return any(ip_address(address) in ip_network(network) for network in networks)

    return [
        address
        for address in addresses.split()
        if any(within(address, [block["cidr"]]) and not within(address, block.get("except", [])) for block in blocks)
    ]


def test_executors_reach_no_internal_or_link_local_address() -> None:
    never = "127.0.0.1 169.254.169.254 168.63.129.16 100.100.100.200 ::1 fe80::1 fd00:ec2::254"
    cluster = "10.244.1.1 34.118.224.1 2a01:4f8:1::1 fd00:10::1"
    private, public = "10.1.1.1 172.20.0.1 192.168.1.1 100.64.0.1 fd12::1", "93.184.216.34 2a01:4f8:2::1"
    assert reachable(f"{never} {private} {public}") == public.split()
    assert reachable(f"{never} {cluster} {private} {public}", CLUSTER) == public.split()
    everything = 'executor.allowNetworks=["0.0.0.0/0", "::/0"]'
    assert reachable(f"{never} {cluster} {private}", CLUSTER, everything) == private.split()
    assert reachable(f"{cluster} {private}", CLUSTER, 'executor.allowNetworks=["10.0.0.0/8"]') == ["10.1.1.1"]


def test_the_policy_closes_all_that_the_address_guard_does() -> None:
    guard = (REPOSITORY / "ssh-executor/src/egress.rs").read_text().split("#[cfg(test)]")[0]
    networks = [ip_network(each) for each in re.findall(r'"([0-9a-f:.]+/\d+)"', guard)]
    assert len(networks) > 15
    assert reachable(" ".join(f"{network[0]} {network[-1]}" for network in networks)) == []
