#!/usr/bin/env bash
# Writes the files that come from the chart, or with --verify fails if one is stale.
set -euo pipefail
cd "$(dirname "$0")/.."
mode=${1:-}
helm=$(test/fetch.sh helm)

emit() {
  if [[ $mode != --verify ]]; then
    cat >"$1"
  elif ! diff -u "$1" -; then
    echo "$1 is stale: run make generate" >&2
    return 1
  fi
}

manifests() {
  echo "# Generated from deploy/chart by \`make generate\`. No image is published: \`make deploy IMAGE=…\` puts yours in."
  "$helm" template podtailor deploy/chart --namespace podtailor-system --kube-version 1.34.0 --set createNamespace=true "$@" |
    sed -e '/^# Source: /d' -e '/^$/d'
}

emit deploy/chart/default-policy.yaml <policies/default.yaml
manifests | emit deploy/install.yaml
manifests --set certManager.enabled=true | emit certs/install-with-cert-manager.yaml
