"""Scenarios for the four kinds of source."""

from __future__ import annotations

import json

from local_cluster import Json

from .case import Case, scenario
from .charts import app
from .servers import CHART_LAYER, Answer, Link, basic
from .sshd import Sshd

FILES = {"a.yaml": "a: 1\n", "docs/b.md": "b\n", "apps/web/c.yaml": "c: 1\n", ".github/d.yaml": "d: 1\n", "e.png": "e"}


def chart_in(folder: str, files: dict[str, str]) -> dict[str, str | Link]:
    return {f"{folder}/{path}": text for path, text in files.items()}


def pull_secret(case: Case, name: str, logins: dict[str, str]) -> Json:
    """`logins` has the password of `user` for each key."""
    auths = {key: {"username": "user", "password": password} for key, password in logins.items()}
    return case.secret(name, {".dockerconfigjson": json.dumps({"auths": auths})}, "kubernetes.io/dockerconfigjson")


# Git


@scenario
def git_references(case: Case) -> None:
    first = case.server.commit(FILES, "v1.0.0")
    case.server.git("tag", "--annotate", "--message=a", "annotated")
    case.server.git("branch", "other")
    case.server.commit({"a.yaml": "a: 2\n"}, "v1.1.0")
    references = {
        "branch": {"branch": "other"},
        "tag": {"tag": "v1.0.0"},
        "annotated": {"tag": "annotated"},
        "name": {"name": "refs/tags/annotated"},
        "range": {"semver": "1.x"},
        "commit": {"commit": first},
        "commit-of-branch": {"branch": "master", "commit": first},
        "commit-of-name": {"name": "refs/heads/other", "commit": first},
        "tag-and-range": {"tag": "v1.0.0", "semver": "1.x"},
    }
    for name, ref in references.items():
        case.git(name, ref=ref).ready(name)
    source = case.git().ready("default")
    case.server.commit({"a.yaml": "a: 3\n"})
    source.request().ready("new commit").set(ref={"branch": "none"}).failing("no such branch")
    case.git("no-match", ref={"semver": "9.x"}).failing("no match")
    case.git("suspended").wait().set(suspend=True).ready("suspended")


@scenario
def git_ignore(case: Case) -> None:
    case.server.commit(FILES | {".sourceignore": "docs/\n", "apps/.sourceignore": "*.txt\n", "apps/f.txt": "f"})
    case.git().ready("files").set(ignore="/*\n!/apps\n!e.png\n").ready("spec")


@scenario
def git_include(case: Case) -> None:
    case.server.commit(FILES)
    case.server.commit({"base/x.yaml": "x: 1\n"}, repository="other")
    source = case.git(include=[{"repository": {"name": "other"}, "fromPath": "base", "toPath": "shared"}])
    source.failing("missing")
    case.git("other", url=f"{case.server.url}/other.git").wait()
    source.request().ready("included")
    case.git("clash", include=[{"repository": {"name": "other"}, "toPath": "a.yaml"}]).failing("into a file")


@scenario
def sparse_checkout(case: Case) -> None:
    case.server.commit(FILES | {"apps/webhook/f.yaml": "f: 1\n"})
    case.git("slash", sparseCheckout=["./apps/web/"]).ready("with a slash")
    case.git(sparseCheckout=["apps/web"]).ready("folder").set(sparseCheckout=["none"]).failing("missing later")
    case.git("missing", sparseCheckout=["none"]).failing("missing")


@scenario
def symbolic_links(case: Case) -> None:
    shared = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shared}\n"
    links: dict[str, str | Link] = {"shared.yaml": shared, "app/templates/shared.yaml": Link("../../shared.yaml")}
    case.server.commit(chart_in("app", app()) | links)
    case.helm_chart("chart", case.git().ready("source")).ready("chart")


@scenario
def equal_git_tags(case: Case) -> None:
    for tag, day in {"1.0.0+b": 1, "v1.0.0": 9, "1.0.0+c": 5, "1.1": 2, "2.0.0-rc.1": 3}.items():
        case.server.commit({"tag": tag}, tag, day)
    case.git(ref={"semver": ">=1.0.0"}).ready("latest commit").set(ref={"semver": ">=1.0.0-0"}).ready("candidate")


@scenario
def git_logins(case: Case) -> None:
    case.server.commit(FILES)
    # Flux sends no password over plain HTTP.
    ca = {"ca.crt": case.server.use_tls(is_authority=False)}
    logins = {
        "password": (basic("user", "right"), {"username": "user", "password": "right"}),
        "token-as-user": (basic("token", ""), {"username": "token"}),
        "bearer": ("Bearer token", {"bearerToken": "token"}),
    }
    for name, (header, texts) in logins.items():
        case.server.require(header)
        case.git(name, secretRef=case.secret(name, texts | ca)).ready(name)
    case.git("wrong", secretRef={"name": "password"}).failing("wrong")
    case.git("no-secret", secretRef={"name": "none"}).failing("no secret")


@scenario
def ssh_logins(case: Case) -> None:
    case.server.commit(FILES)
    servers = {
        "nist": "KexAlgorithms ecdh-sha2-nistp256",
        "group14": "KexAlgorithms diffie-hellman-group14-sha256",
        "authority": "",
    }
    for name, settings in servers.items():
        sshd = Sshd(case.server.folder / name, settings, is_certified=name == "authority")
        case.cleanup.callback(sshd.close)
        url = f"{sshd.url}{case.server.folder}/repo.git"
        case.git(name, url=url, secretRef=case.secret(name, sshd.login)).ends(name)
    case.git("stranger", url=url, secretRef={"name": "nist"}).failing("unknown host")


# Helm repositories and charts


@scenario
def helm_repository(case: Case) -> None:
    source = case.repository().ready("index")
    case.helm_chart("no-chart", source, chart="none").ends("no such chart")
    case.helm_chart("no-version", source, version="9.x").ends("no such version")
    case.helm_chart("no-source", case.helm_repository("broken", url=f"{case.server.url}/none").failing("no index"))
    chart = case.helm_chart("chart", source).ready("chart")
    case.server.go_down()
    source.request().failing("down")
    chart.request().ready("chart while down")


@scenario
def helm_login(case: Case) -> None:
    case.server.publish(app())
    case.server.require(basic("user", "right"))
    source = case.helm_repository().failing("refused")
    source.set(secretRef=case.secret("login", {"username": "user", "password": "right"})).ready("index")
    case.helm_chart("chart", source).ready("chart")


@scenario
def index_versions(case: Case) -> None:
    for version, day in {"1.0.0+a": 1, "1.0.0+b": 9, "1.0.0+c": 5, "2.0.0+a": 1, "2.0.0+b": 1}.items():
        case.server.publish(app(version), created=f"2020-01-{day:02}T00:00:00Z")
    for version in ("3.1", "3.0.0", "v4.0.0", "5.0.0-rc.1", "6.01.0", "6.0.0"):
        case.server.publish(app(version))
    source = case.helm_repository().wait()
    ranges = ["1.x", "2.x", "3.x", "3.1", "4.x", "4.0.0", "<6.0.0", "<6.0.0-0", "6.x", "1.0.0+a", "1.0.0"]
    for index, wanted in enumerate(ranges):
        case.helm_chart(f"chart-{index}", source, version=wanted).ends(wanted)


@scenario
def index_digest(case: Case) -> None:
    case.server.publish(app(), digest="0" * 64)
    case.helm_chart("chart", case.helm_repository().wait()).ends("wrong digest")


@scenario
def values_files(case: Case) -> None:
    case.server.publish(app(more={"big.yaml": "replicas: 3\n"}))
    chart = case.helm_chart("chart", case.helm_repository().wait(), valuesFiles=["values.yaml", "big.yaml"])
    chart.ready("merged").set(valuesFiles=["big.yaml", "none.yaml"]).failing("missing")
    chart.set(ignoreMissingValuesFiles=True).ready("ignored")
    chart.set(valuesFiles=["./values.yaml"]).ready("only its own")


@scenario
def chart_dependencies(case: Case) -> None:
    files = app()
    files["Chart.yaml"] += "dependencies: [{name: part, version: 1.x, repository: 'file://../part'}]\n"
    case.server.commit(chart_in("app", files) | chart_in("part", app(name="part")))
    source = case.git().wait()
    case.helm_chart("chart", source).ready("packaged")
    case.helm_chart("no-folder", source, chart="none").failing("no folder")


@scenario
def chart_tags(case: Case) -> None:
    for version in ("1.0.0+a", "1.0.0+b", "1.0.0+c", "2.0.0", "v2.1.0"):
        case.server.push_chart(app(version))
    source = case.registry()
    for index, wanted in enumerate(["1.x", "2.x", "v2.1.0", "2.1.0", "1.0.0+b", "9.x"]):
        case.helm_chart(f"chart-{index}", source, version=wanted).ends(wanted)
    chart = case.helm_chart("pinned", source, version="2.0.0").wait()
    case.server.push_chart(app("2.0.0", more={"values.yaml": "replicas: 2\n"}))
    chart.request().ready("pushed again")
    case.server.go_down()
    chart.request().ends("down")


# OCIRepository


@scenario
def oci_references(case: Case) -> None:
    digest = case.server.push_files("files", "latest", FILES)["digest"]
    for tag in ("1.0.0", "v1.0.0", "1.1", "2.0.0-rc.1", "2.0.0-beta.1"):
        case.server.push_files("files", tag, {"tag": tag})
    references = {
        "digest": {"digest": digest},
        "equal-tags": {"semver": "1.x"},
        "filter": {"semver": ">=1.0.0-0", "semverFilter": "beta"},
    }
    for name, ref in references.items():
        case.oci(name, "files", ref=ref).ready(name)
    source = case.oci("default", "files").ready("default").set(ignore="docs/\n").ready("ignore")
    source.set(ref={"tag": "none"}).failing("no such tag").set(ref={"semver": "9.x"}).failing("no match")
    case.oci("layer", "files", layerSelector={"mediaType": "none"}).failing("no such layer")


@scenario
def oci_underscores(case: Case) -> None:
    for version in ("1.0.0", "1.1.0+a"):
        case.server.push_chart(app(version))
    source = case.oci("chart", "charts/app", ref={"semver": "1.x"}).ready("any layer")
    source.set(layerSelector={"mediaType": CHART_LAYER, "operation": "copy"}).ready("chart layer")


@scenario
def image_index(case: Case) -> None:
    manifests = [
        case.server.push_files("files", "", {"for": cpu}) | {"platform": {"os": "linux", "architecture": cpu}}
        for cpu in ("arm64", "amd64")
    ]
    case.server.push_index("files", "latest", manifests)
    case.oci("files", "files").ready("platform")


@scenario
def pull_secret_keys(case: Case) -> None:
    server = case.server
    for team in ("team-a", "team-b"):
        server.push_files(f"{team}/files", "latest", FILES)
    refusal = Answer(401, headers=[("WWW-Authenticate", 'Basic realm="test"')])
    server.guard = lambda path, login: None if login == basic("user", path.split("/")[2]) else refusal
    teams = pull_secret(case, "teams", {f"{server.host}/{team}": team for team in ("team-a", "team-b")})
    for team in ("team-a", "team-b"):
        case.oci(team, f"{team}/files", secretRef=teams).ready(team)
    keys = {"wildcard": f"*.0.0.1:{server.server_port}", "url": f"https://{server.host}/v2/"}
    for name, key in keys.items():
        case.oci(name, "team-a/files", secretRef=pull_secret(case, name, {key: "team-a"})).ready(name)
    case.add("ServiceAccount", "puller", imagePullSecrets=[teams])
    case.oci("account", "team-b/files", serviceAccountName="puller").ready("account")
    case.oci("wrong", "team-b/files", secretRef={"name": "url"}).failing("wrong")


@scenario
def token_service(case: Case) -> None:
    server = case.server
    server.push_files("files", "latest", FILES)
    bearer = f'Bearer realm="{server.url}/token",service="test",scope="special:files:read"'
    challenges = [("WWW-Authenticate", "Negotiate"), ("WWW-Authenticate", bearer)]

    def guard(path: str, login: str) -> Answer | None:
        if path.startswith("/token"):
            token = "right" if "special:files:read" in path else "too-narrow"
            return Answer(200, json.dumps({"token": token}).encode())
        return None if login == "Bearer right" else Answer(401, headers=challenges)

    server.guard = guard
    case.oci("files", "files").ready("scope of the challenge")


@scenario
def self_signed_certificate(case: Case) -> None:
    case.server.publish(app())
    case.server.push_chart(app())
    ca = case.secret("ca", {"ca.crt": case.server.use_tls()})
    case.helm_repository("untrusted").failing("untrusted")
    case.helm_repository(certSecretRef=ca).ends("index")
    case.oci("trusted", "charts/app", ref={"tag": "1.0.0"}, certSecretRef=ca).ends("registry")
    case.helm_chart("chart", case.registry("registry", certSecretRef=ca)).ends("chart")


@scenario
def insecure_registry(case: Case) -> None:
    case.server.push_files("files", "latest", FILES)
    case.server.use_tls()
    case.oci("files", "files", insecure=True).ready("unverified")
