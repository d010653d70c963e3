"""Takes Kustomizations over from a running kustomize-controller and hands them back, as the docs say to."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import yaml

from local_cluster import Json, SetupError

from .case import Case, Resource, is_ready
from .kustomizations import deployment, kustomization, push, stream
from .plane import Controllers, Plane, Setup, control_plane

NAME = "kustomize-controller"
SCALED_DOWN = [{"target": {"name": NAME}, "patch": "- {op: replace, path: /spec/replicas, value: 0}"}]


def own_files(patches: list[Json]) -> dict[str, str]:
    """As after `flux bootstrap`, the controller's own Deployment is in the repository."""
    controller = deployment(NAME)
    controller["metadata"]["labels"] = {"app.kubernetes.io/component": NAME}
    controller["spec"]["replicas"] = 1
    listing = yaml.safe_dump({"resources": ["controller.yaml"], "patches": patches})
    return {"flux-system/controller.yaml": stream(controller), "flux-system/kustomization.yaml": listing}


def state_of(plane: Plane, app: Resource) -> Json:
    """All of each object but its status and its versions. A workload's generation would show a restart."""
    objects = {}
    for entry in (app.latest() or {})["status"]["inventory"]["entries"]:
        namespace, *name, group, kind = entry["id"].split("_")
        api = f"{group}/{entry['v']}".lstrip("/")
        collection = plane.cluster.collection({"apiVersion": api, "kind": kind, "metadata": {"namespace": namespace}})
        obj = plane.cluster.call("GET", f"{collection}/{'_'.join(name).replace('__', ':')}")
        meta = {key: it for key, it in obj["metadata"].items() if key not in ("resourceVersion", "managedFields")}
        objects[entry["id"]] = obj | {"metadata": meta, "status": None}
    return objects


def is_ours(app: Resource) -> bool:
    return "opwright.dev/applied" in (app.latest() or {})["status"]["history"][0]["metadata"]


def there_and_back(plane: Plane, folders: list[Path], cleanup: ExitStack) -> bool:
    sources = Controllers(plane, "flux", "sources", programs=["source-controller"])
    ours = Controllers(plane, "opwright", "moves")
    theirs = Controllers(plane, "flux", "moves", programs=[NAME])
    for controllers in (sources, ours, theirs):
        cleanup.callback(controllers.stop)
    case = Case(plane, "flux-system", theirs, cleanup)
    files = {f"{it.name}/{file.name}": file.read_text() for it in folders for file in it.glob("*.yaml")}
    case.server.commit(files | own_files([]))
    sources.start()
    theirs.start()
    source = case.git().wait()
    own = kustomization(case, source, "flux-system", path="flux-system").wait()
    places = {it.name: case.add_namespace(it.name) for it in folders}
    apps = [kustomization(case, source, name, path=name, targetNamespace=place) for name, place in places.items()]
    before = [state_of(plane, app.wait()) for app in apps]

    def check(title: str, commit: str, should_be_ours: bool) -> bool:
        for app in [own, *apps]:
            app.request()
            if not app.until(lambda obj: is_ready(obj) and commit in obj["status"]["lastAppliedRevision"]):
                raise SetupError(f"{title}: {app.name} is not ready: {(app.latest() or {})['status']['conditions']}")
        strays = [app.name for app in apps if is_ours(app) != should_be_ours]
        after = [state_of(plane, app) for app in apps]
        pairs = list(zip(before, after, strict=True))
        changed = [key for old, new in pairs for key in old.keys() | new.keys() if old.get(key) != new.get(key)]
        print(f"{title}: {len(apps)} Kustomizations, {sum(map(len, after))} objects, {len(changed)} changed", *changed)
        if strays:
            print("    served by the wrong program:", *strays)
        return not changed and not strays

    def await_replicas(count: int) -> None:
        path = case.path("deployments", NAME)
        if not plane.wait(lambda: plane.cluster.call("GET", path)["spec"]["replicas"] == count):
            raise SetupError(f"{NAME} was not scaled to {count}")

    sources.stop()
    ours.start()
    is_free = check("Side by side", push(case, {}), should_be_ours=False)
    commit = push(case, own_files(SCALED_DOWN))
    await_replicas(0)
    theirs.stop()
    is_free &= check("Taken over", commit, should_be_ours=True)
    commit = push(case, own_files([]))
    await_replicas(1)
    theirs.start()
    return check("Handed back", commit, should_be_ours=False) and is_free


def take_over_kustomizations(setup: Setup, folder: Path) -> bool:
    with control_plane(setup) as plane, ExitStack() as cleanup:
        return there_and_back(plane, sorted(it for it in folder.iterdir() if it.is_dir()), cleanup)
