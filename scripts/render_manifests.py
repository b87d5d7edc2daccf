"""Write the plain manifests in deploy/. Run it after changing the chart, rights or kinds."""

import re
import shutil
import subprocess
from pathlib import Path

import yaml

from moorage.kube import rights

ROOT = Path(__file__).parent.parent
EVERY_ROLE = (
    "watcher.enabled=true,watcher.members={member1},bridge.enabled=true,flower.enabled=true,"
    "dispatcher.enabled=true,dispatcher.members={member1}"
)
HEADER = "# Written from deploy/chart by scripts/render_manifests.py.\n"
RIGHTS = {
    "bridge": (rights.for_bridge, "Karmada, for `moorage bridge`"),
    "bridge-shadow": (rights.for_shadow, "Karmada, for `moorage bridge --shadow`"),
    "karmada-watcher": (rights.for_proxied_watcher, "Karmada, to watch its members through it"),
    "member": (rights.for_watcher, "a member, for `moorage watch`"),
    "hub": (rights.for_hub, "the hub, for `moorage dispatch`"),
    "dispatcher": (rights.for_dispatcher, "a member that runs jobs, beside member-rbac.yaml"),
}


def manifests() -> dict[Path, str]:
    return roles() | accounts()


def accounts() -> dict[Path, str]:
    return {
        ROOT / "deploy" / f"{name}-rbac.yaml": (
            "# Written from moorage/kube/rights.py by scripts/render_manifests.py.\n"
            f"# `moorage connect` applies this to {where}.\n"
            + yaml.safe_dump_all(objects(), default_flow_style=None, sort_keys=False, width=100)
        )
        for name, (objects, where) in RIGHTS.items()
    }


def roles() -> dict[Path, str]:
    helm = shutil.which("helm", path=ROOT / ".servers" / "bin") or "helm"
    command = [helm, "template", "moorage", "deploy/chart", "--namespace=moorage-system"]
    rendered = subprocess.check_output([*command, f"--set={EVERY_ROLE}"], cwd=ROOT, text=True)
    _, *pieces = re.split(r"^---\n# Source: moorage/templates/(.*)\n", rendered, flags=re.M)
    documents: dict[Path, list[str]] = {}
    # Helm lists Services and disruption budgets first, and readers look for the workload.
    for name, text in reversed(list(zip(pieces[::2], pieces[1::2], strict=True))):
        documents.setdefault(ROOT / "deploy" / name, []).append(text.strip() + "\n")
    return {path: HEADER + "---\n".join(texts) for path, texts in documents.items()}


if __name__ == "__main__":
    for path, text in manifests().items():
        path.write_text(text)
