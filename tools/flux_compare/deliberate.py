"""Where we differ from Flux on purpose. The docs list each under "Where it differs from Flux"."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

ABSENT = "absent"


@dataclass(frozen=True)
class Deliberate:
    title: str
    # Regular expressions for all of `scenario/step/fact`, and for all of each side's value.
    path: str
    flux: str = ".*"
    ours: str = ".*"

    def covers(self, path: str, flux: Any, ours: Any) -> bool:
        pairs = ((self.path, path), (self.flux, flux), (self.ours, ours))
        return all(re.fullmatch(pattern, str(value), re.DOTALL) for pattern, value in pairs)


APPLY = "Every apply is server-side, by our own field manager"
HISTORY = "An entry in the history has no apiVersion, and keeps its action"
SUPERSEDED = "A revision that failed or was uninstalled is never marked superseded"
CURRENT = "The status describes the present spec and objects"
BUILT_FROM = "A HelmChart names only a source revision that it was built from"
LINKS = "A chart from Git follows symbolic links"
ADOPTED = "A release that is in sync is adopted without a revision"
IMMUTABLE = "A changed immutable field holds the upgrade back"
LOGIN = "A refused login has a reason of its own"
REVISION = "An install after a kept history is told its real revision"

DELIBERATE = [
    Deliberate(APPLY, r"apply-.*/managers", ours=r"\['opwright Apply'\]"),
    Deliberate(APPLY, r".*/apply method", "csa", "ssa"),
    Deliberate(APPLY, r"apply-.*/status/(Notice|order of conditions)", ours=".*Notice.*"),
    Deliberate(APPLY, r"gates-for-helm3-and-cel/.*/objects/jobs [^/]*/labels/.*job-name", ours=ABSENT),
    Deliberate(HISTORY, r".*/history/\d/apiVersion", "v2", ABSENT),
    Deliberate(HISTORY, r".*/history/[1-9]/action", f"{ABSENT}|rollback"),
    Deliberate(SUPERSEDED, r".*/(records/[^/]*(/labels)?|history/\d)/status", "superseded", "failed|uninstalled"),
    Deliberate(SUPERSEDED, r"(install-(fails|is-retried)/mended|install-times-out/not awaited)/.*/description"),
    Deliberate(SUPERSEDED, r"install-fails/mended/status/history/2/.*", ABSENT),
    Deliberate(SUPERSEDED, r"pruning/install again/(records/web.v3/description|status/history/1/.*)"),
    Deliberate(REVISION, r"pruning/install again/.*/data/release", "Helm 1 false", "Helm 4 false"),
    Deliberate(CURRENT, r"(lifecycle/new interval|drift/.*|tests-pass/disabled)/status/Released", "True .*", "True .*"),
    Deliberate(CURRENT, r"drift/disabled/status/(Drifted|order of conditions)"),
    Deliberate(CURRENT, r"last-install-is-remediated/failed/status/inventory", ours=ABSENT),
    Deliberate(CURRENT, r"last-install-is-remediated/failed/status/history/0/status", "uninstalling", "uninstalled"),
    Deliberate(ADOPTED, r"suspension/created again/records/web.v(2/(labels/)?status|3/.*)"),
    Deliberate(ADOPTED, r"suspension/created again/status/(history/.*|lastAttemptedReleaseActionDuration)"),
    Deliberate(ADOPTED, r"suspension/created again/.*/(data/release|Ready message|Released message)", ours=".*[ v]2.*"),
    Deliberate("A new target namespace leaves nothing in the old", r"release-name/shortened/objects.*"),
    Deliberate("`crds: Create` replaces no CRD", r"crds/Create/apples.*/description", "3.0.0", "1.0.0"),
    Deliberate("An action that is refused changes no object", r"object-is-refused/refused/objects/configmaps .*"),
    Deliberate(IMMUTABLE, r"immutable-field/refused/(records/web.v2|status)/.*"),
    Deliberate(IMMUTABLE, r"immutable-field/refused/objects/configmaps [^/]*/data/.*", ours=f"(?!{ABSENT}).*"),
    Deliberate("A chart must have the digest that its index gives", r"index-digest/wrong digest/.*"),
    Deliberate(LOGIN, r".*/status/Ready", "False .*", "False AuthenticationFailed .*"),
    Deliberate(LOGIN, r".*/status/FetchFailed", "True .*", "True AuthenticationFailed .*"),
    Deliberate("An SSH host's certificate is accepted", r"ssh-logins/authority/.*"),
    Deliberate(BUILT_FROM, r"(helm-repository|chart-dependencies)/no .*/observedSourceArtifactRevision", ours=ABSENT),
    Deliberate("Pruning spares what holds data", r"kustomization-pruning-data/claim is kept", "False", "True"),
    Deliberate("An object is in the inventory before it is made", r"kustomization-variables/no text/status/inventory"),
    Deliberate(LINKS, r"symbolic-links/source/status/.* message", ours=".*without the symbolic links.*"),
    Deliberate(LINKS, r"symbolic-links/chart/artifact/app/templates/shared.yaml", ABSENT),
]
