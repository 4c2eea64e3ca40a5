#!/bin/bash
# Usage: contrib/settings-table.sh [LANEWAY]
#
# Prints the first table of docs/settings.md from the library's own table, through that command.
set -euo pipefail

echo '| Setting | Default | Meaning |'
echo '|---|---|---|'
"${1:-laneway}" info --json | jq -r '.settings[] | "| `\(.name)` | `\(.default)` | \(.description) |"'
