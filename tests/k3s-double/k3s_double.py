#!/usr/bin/env python3
"""A TEST DOUBLE for k3s. It is not k3s, and runs no pods.

It takes k3s's commands, files and tokens, and is stricter: it rejects keys that it does not know. Servers run a real
etcd and a real kube-apiserver from PROGRAMS. It reports its own Node as Ready and cluster DNS as available.
Where k3s serves joins on port 6443, beside the API, the double has a port of its own.
"""

import argparse
import base64
import hashlib
import http.server
import ipaddress
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

RELEASE = "@RELEASE@"
PROGRAMS = Path("/var/lib/k3s-double")
ETC = Path("/etc/rancher")
AGENT = Path("/var/lib/rancher/k3s/agent")
SERVER = Path("/var/lib/rancher/k3s/server")
TLS = SERVER / "tls"
ETCD = SERVER / "db/etcd"
JOIN_PORT = 6445

AGENT_KEYS = {"debug", "kube-proxy-arg", "kubelet-arg", "node-ip", "node-name", "node-taint", "server", "token"}
EQUAL_KEYS = {"agent-token", "cluster-cidr", "disable", "disable-cloud-controller", "disable-network-policy"}
EQUAL_KEYS |= {"flannel-backend", "secrets-encryption", "service-cidr"}
SERVER_KEYS = AGENT_KEYS | EQUAL_KEYS | {"cluster-init", "default-local-storage-path", "tls-san"}
SERVER_KEYS |= {"kube-apiserver-arg", "kube-controller-manager-arg"}
AUTHORITIES = ["client-ca", "server-ca", "request-header-ca", "etcd/peer-ca", "etcd/server-ca"]
SHARED_FILES = [f"tls/{name}.{kind}" for name in AUTHORITIES for kind in ("crt", "key")]
SHARED_FILES += ["tls/service.key", "cred/encryption-config.json"]

Json = dict[str, Any]
T = TypeVar("T")
children: list[subprocess.Popen[bytes]] = []


def leave(status: int, why: str) -> NoReturn:
    print(f"k3s test double: {why}", file=sys.stderr, flush=True)
    for child in children:
        child.kill()
        child.wait()
    os._exit(status)


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def patiently(attempt: Callable[[], T]) -> T:
    while True:
        try:
            return attempt()
        except (OSError, subprocess.CalledProcessError):
            time.sleep(0.3)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def read_config(known: set[str]) -> Json:
    config: Json = {}
    for file in [ETC / "k3s/config.yaml", *sorted(ETC.glob("k3s/config.yaml.d/*.yaml"))]:
        config |= json.loads(file.read_text())
    if unknown := sorted(config.keys() - known):
        leave(1, f"unknown keys: {unknown}")
    return config


def parse_token(token: str) -> tuple[str, str]:
    """The CA's hash, and USER:PASSWORD."""
    authority, separator, login = token.removeprefix("K10").partition("::")
    if not token.startswith("K10") or not separator or len(authority) != 64:
        leave(1, "the token is not in the secure format")
    return authority, login


def issue(path: Path, authority: str, subject: str, names: list[str]) -> None:
    crt, key = path.with_suffix(".crt"), path.with_suffix(".key")
    if crt.exists() and not names:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    sans = ",".join(("IP:" if name[0].isdigit() else "DNS:") + name for name in names or ["localhost"])
    options = f"-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -keyout {key} -out {crt}"
    options += f" -CA {TLS / authority}.crt -CAkey {TLS / authority}.key -subj {subject}"
    options += f" -addext basicConstraints=CA:FALSE -addext subjectAltName={sans}"
    run("openssl", "req", *options.split())


def trusting(authority: Path | None, own: Path | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority:
        context.load_verify_locations(authority)
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if own:
        context.load_cert_chain(own.with_suffix(".crt"), own.with_suffix(".key"))
    return context


def call(context: ssl.SSLContext, method: str, url: str, body: Json | None = None) -> str:
    kind = "application/apply-patch+yaml" if method == "PATCH" else "application/json"
    request = urllib.request.Request(url, body and json.dumps(body).encode() or None, {"Content-Type": kind})
    request.method = method
    with urllib.request.urlopen(request, context=context, timeout=10) as response:
        return str(response.read().decode())


class Api:
    def __init__(self, url: str, authority: Path, own: Path) -> None:
        self.url, self.context = url, trusting(authority, own)

    def get(self, path: str) -> str:
        return call(self.context, "GET", self.url + path)

    def apply(self, path: str, version: str, kind: str, fields: Json, manager: str = "k3s") -> None:
        name = path.removesuffix("/status").rpartition("/")[2]
        body = {"apiVersion": version, "kind": kind, "metadata": {"name": name}} | fields
        call(self.context, "PATCH", f"{self.url}{path}?fieldManager={manager}&force=true", body)


def admin() -> Api:
    return Api("https://127.0.0.1:6443", TLS / "server-ca.crt", TLS / "client-admin")


def ask_server(config: Json, server: str, path: str, request: Json) -> Json:
    """Checks the CA against the token before it sends the password, as k3s does."""
    base = f"https://{urllib.parse.urlsplit(server).hostname}:{JOIN_PORT}"
    expected, login = parse_token(config["token"])
    authority = patiently(lambda: call(trusting(None), "GET", f"{base}/cacerts"))
    if sha256(authority) != expected:
        leave(1, "the token's CA hash does not match the cluster's")
    write(AGENT / "server-ca.crt", authority)
    context = trusting(AGENT / "server-ca.crt")
    answer: Json = json.loads(patiently(lambda: call(context, "POST", base + path, request | {"login": login})))
    if "refused" in answer:
        leave(1, answer["refused"])
    return answer


def equal_settings(config: Json) -> Json:
    return {key: config.get(key) for key in EQUAL_KEYS}


def admit(config: Json, path: str, request: Json) -> Json:
    is_server = request["login"] == parse_token(config["token"])[1]
    if not is_server and (path == "/server" or request["login"] != f"node:{config['agent-token']}"):
        return {"refused": "not authorized"}
    if path == "/server":
        if different := sorted(key for key, value in equal_settings(config).items() if request[key] != value):
            return {"refused": f"critical configuration value mismatch between servers: {different}"}
        return {"files": {name: (SERVER / name).read_text() for name in SHARED_FILES}, "etcd": etcd_urls()}

    secret = f"/api/v1/namespaces/kube-system/secrets/{request['name']}.node-password.k3s"
    data = {"hash": base64.b64encode(sha256(request["password"]).encode()).decode()}
    try:
        if json.loads(admin().get(secret))["data"] != data:
            return {"refused": "node password rejected"}
    except urllib.error.HTTPError:
        admin().apply(secret, "v1", "Secret", {"data": data})
    own = TLS / "nodes" / request["name"]
    issue(own, "client-ca", f"/O=system:nodes/CN=system:node:{request['name']}", [request["name"]])
    dns = str(ipaddress.ip_network(config["service-cidr"])[10])
    return {"crt": own.with_suffix(".crt").read_text(), "key": own.with_suffix(".key").read_text(), "dns": dns}


def serve_joins(config: Json) -> None:
    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self, text: str) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self) -> None:
            self.reply((TLS / "server-ca.crt").read_text())

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.reply(json.dumps(admit(config, self.path, request)))

    server = http.server.ThreadingHTTPServer(("", JOIN_PORT), Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(TLS / "serving-kube-apiserver.crt", TLS / "serving-kube-apiserver.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def etcdctl(endpoints: str, *arguments: str | Path) -> str:
    login = f"--cacert={TLS}/etcd/server-ca.crt --cert={TLS}/etcd/client.crt --key={TLS}/etcd/client.key"
    return run(PROGRAMS / "etcdctl", f"--endpoints={endpoints}", *login.split(), *arguments)


def etcd_urls() -> str:
    members = json.loads(etcdctl("https://127.0.0.1:2379", "member", "list", "-w", "json"))["members"]
    return ",".join(url for member in members for url in member.get("clientURLs", []))


def start(program: str, flags: list[str], on_exit: Callable[[], None] = lambda: None) -> None:
    child = subprocess.Popen([PROGRAMS / program, *(f"--{flag}" for flag in flags)])
    children.append(child)

    def watch() -> None:
        if child.wait() != -signal.SIGKILL:
            on_exit()
            leave(1, f"{program} has exited")

    threading.Thread(target=watch, daemon=True).start()


def etcd_identity(config: Json) -> tuple[str, str]:
    if not (ETCD / "name").exists():
        write(ETCD / "name", f"{config['node-name']}-{os.urandom(4).hex()}")
    return (ETCD / "name").read_text(), f"https://{config['node-ip']}:2380"


def start_etcd(config: Json, others: str | None) -> None:
    (name, peer), client = etcd_identity(config), f"https://{config['node-ip']}:2379"
    flags = [f"initial-cluster={name}={peer}"]
    if others:
        added = patiently(lambda: etcdctl(others, "member", "add", name, f"--peer-urls={peer}"))
        flags = ["initial-cluster=" + added.split('CLUSTER="')[1].split('"')[0], "initial-cluster-state=existing"]
    flags += f"""name={name} data-dir={ETCD} log-level=error unsafe-no-fsync initial-advertise-peer-urls={peer}
        listen-peer-urls={peer} advertise-client-urls={client} listen-client-urls={client},https://127.0.0.1:2379
        listen-client-http-urls=https://127.0.0.1:2382 client-cert-auth trusted-ca-file={TLS}/etcd/server-ca.crt
        cert-file={TLS}/etcd/server-client.crt key-file={TLS}/etcd/server-client.key peer-client-cert-auth
        peer-trusted-ca-file={TLS}/etcd/peer-ca.crt peer-cert-file={TLS}/etcd/peer-server-client.crt
        peer-key-file={TLS}/etcd/peer-server-client.key""".split()
    # With these flags, only a member that was removed stops by itself.
    start("etcd", flags, lambda: write(ETCD / "tombstone", ""))


def start_api(config: Json) -> None:
    flags = f"""advertise-address={config["node-ip"]} service-cluster-ip-range={config["service-cidr"]}
        tls-cert-file={TLS}/serving-kube-apiserver.crt tls-private-key-file={TLS}/serving-kube-apiserver.key
        client-ca-file={TLS}/client-ca.crt authorization-mode=Node,RBAC anonymous-auth=false
        service-account-issuer=https://kubernetes.default.svc service-account-key-file={TLS}/service.key
        service-account-signing-key-file={TLS}/service.key etcd-servers=https://127.0.0.1:2379
        etcd-cafile={TLS}/etcd/server-ca.crt
        etcd-certfile={TLS}/etcd/client.crt etcd-keyfile={TLS}/etcd/client.key watch-cache=false""".split()
    if config.get("secrets-encryption"):
        flags.append(f"encryption-provider-config={SERVER}/cred/encryption-config.json")
    start("kube-apiserver", flags + config.get("kube-apiserver-arg", []))


def server(config: Json) -> None:
    (SERVER / "db/reset-flag").unlink(missing_ok=True)
    others = None
    if "server" in config and not (ETCD / "member").exists():
        answer = ask_server(config, config["server"], "/server", equal_settings(config))
        others = answer["etcd"]
        for name, text in answer["files"].items():
            write(SERVER / name, text)
    elif not (ETCD / "member").exists() and not config.get("cluster-init"):
        leave(1, "a first server needs cluster-init")
    if missing := [name for name in SHARED_FILES if not (SERVER / name).exists()]:
        leave(1, f"k3s would make its own {missing}")
    if parse_token(config["token"])[0] != sha256((TLS / "server-ca.crt").read_text()):
        leave(1, "the token's CA hash does not match the cluster's")

    names = ["127.0.0.1", config["node-ip"], *config.get("tls-san", [])]
    issue(TLS / "serving-kube-apiserver", "server-ca", "/CN=kube-apiserver", names)
    issue(TLS / "client-admin", "client-ca", "/O=system:masters/CN=system:admin", [])
    issue(TLS / "client-kube-apiserver", "client-ca", "/CN=system:apiserver", [])
    issue(TLS / "etcd/client", "etcd/server-ca", "/CN=etcd-client", [])
    issue(TLS / "etcd/server-client", "etcd/server-ca", "/CN=etcd-server", names)
    issue(TLS / "etcd/peer-server-client", "etcd/peer-ca", "/CN=etcd-peer", names)
    start_etcd(config, others)
    start_api(config)
    patiently(lambda: admin().get("/readyz"))
    serve_joins(config)

    dns, labels = "/apis/apps/v1/namespaces/kube-system/deployments/coredns", {"k8s-app": "kube-dns"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "coredns", "image": "none"}]}}
    spec = {"spec": {"selector": {"matchLabels": labels}, "template": pod}}
    status = {"status": {"conditions": [{"type": "Available", "status": "True"}]}}
    patiently(lambda: admin().apply(dns, "apps/v1", "Deployment", spec))
    patiently(lambda: admin().apply(f"{dns}/status", "apps/v1", "Deployment", status))
    node = {"name": config["node-name"], "labels": {"node-role.kubernetes.io/control-plane": "true"}}
    patiently(lambda: admin().apply(f"/api/v1/nodes/{node['name']}", "v1", "Node", {"metadata": node}, "k3s-server"))
    agent(config, "https://127.0.0.1:6443")


def agent(config: Json, url: str) -> NoReturn:
    if RELEASE not in [archive.read_text() for archive in AGENT.glob("images/*.tar.zst")]:
        leave(1, f"there is no air-gap archive of {RELEASE}")
    name = config["node-name"]
    answer = ask_server(config, url, "/agent", {"name": name, "password": (ETC / "node/password").read_text()})
    for kind in ("crt", "key"):
        write(AGENT / f"client-kubelet.{kind}", answer[kind])
    api = Api(url, AGENT / "server-ca.crt", AGENT / "client-kubelet")

    run("ip", "address", "replace", f"{answer['dns']}/32", "dev", "lo", "scope", "host")
    dns = socket.create_server((answer["dns"], 53))
    status = {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"kubeletVersion": RELEASE}}
    patiently(lambda: api.apply(f"/api/v1/nodes/{name}", "v1", "Node", {}))
    patiently(lambda: api.apply(f"/api/v1/nodes/{name}/status", "v1", "Node", {"status": status}))
    with dns, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
        lease = f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}"

        def beat() -> None:
            now = time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime())
            api.apply(lease, "coordination.k8s.io/v1", "Lease", {"spec": {"renewTime": now}})

        while True:
            patiently(beat)
            time.sleep(1)


def restore(config: Json, snapshot: str) -> None:
    if "server" in config or (SERVER / "db/reset-flag").exists():
        leave(1, "cannot reset the cluster with a server URL, or twice in a row")
    shutil.rmtree(ETCD, ignore_errors=True)
    name, peer = f"{config['node-name']}-{os.urandom(4).hex()}", f"https://{config['node-ip']}:2380"
    flags = f"--data-dir={ETCD} --name={name} --initial-cluster={name}={peer} --initial-advertise-peer-urls={peer}"
    run(PROGRAMS / "etcdutl", "snapshot", "restore", snapshot, *flags.split())
    write(ETCD / "name", name)
    write(SERVER / "db/reset-flag", "")


def main() -> None:
    parser = argparse.ArgumentParser("k3s", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"k3s version {RELEASE} (test double)")
    parser.add_argument("command", nargs="+")
    parser.add_argument("--cluster-reset", action="store_true")
    for (
        flag
    ) in "flannel-iface cluster-reset-restore-path name etcd-snapshot-dir etcd-s3 etcd-snapshot-compress".split():
        parser.add_argument(f"--{flag}")
    given = parser.parse_args()
    os.umask(0o077)
    signal.signal(signal.SIGTERM, lambda *_: leave(0, "stopped"))
    if given.flannel_iface:
        socket.if_nametoindex(given.flannel_iface)
    config = read_config(AGENT_KEYS if given.command == ["agent"] else SERVER_KEYS)
    match given.command:
        case ["agent"]:
            agent(config, config["server"])
        case ["server"] if given.cluster_reset:
            restore(config, given.cluster_reset_restore_path)
        case ["server"]:
            server(config)
        case ["certificate", "rotate"]:
            for name in ("client-admin", "client-kube-apiserver", "etcd/client"):
                (TLS / f"{name}.crt").unlink()
        case ["etcd-snapshot", "save"]:
            file = Path(given.etcd_snapshot_dir) / f"{given.name}-{config['node-name']}-{int(time.time())}"
            etcdctl("https://127.0.0.1:2379", "snapshot", "save", file)
        case _:
            parser.error("no such command")


if __name__ == "__main__":
    main()
