"""Write the plain manifests in deploy/ from the Helm chart. Run it after changing the chart."""

import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent
EVERY_ROLE = (
    "watcher.enabled=true,watcher.members={member1},bridge.enabled=true,flower.enabled=true,"
    "dispatcher.enabled=true,dispatcher.members={member1}"
)
HEADER = "# Written from deploy/chart by scripts/render_manifests.py.\n"


def manifests() -> dict[Path, str]:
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
