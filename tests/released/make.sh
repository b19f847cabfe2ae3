#!/bin/bash
# make.sh FOLDER: writes a small synthetic work folder, and its model's answers, with the galpipe on the PATH.
# Each released format has one such folder here, made at the commit that released it. Never make one again.
set -euo pipefail
target=$(realpath -m "$1")
mkdir -p /tmp/galpipe-fixture && cd /tmp/galpipe-fixture
cat >job.toml <<END
[[study]]
name = "pinned"
suites = ["Astrid"]
given = ["sigma_8"]
properties = ["Mstar", "Vmax", "SFR", "Zstar"]
errors = { Vmax = 0.01 }
floors = { SFR = 0.01 }
split = "0-23,24-29,30-33"
tests = [{ suite = "SIMBA" }]
figures = [1, 3]
END
galpipe mock raw --simulations 34
galpipe ingest raw --suite Astrid --suite SIMBA --z 0 --mass-cut 1e10
galpipe launch --job job.toml --site hpc/local.toml --trials 3 --workers 1
python -c 'import galpipe; galpipe.load("work", "Astrid", simulations=range(30, 34)).to_csv("galaxies.csv", index=False)'
galpipe predict work/models/pinned.safetensors galaxies.csv --out predicted.csv
galpipe predict work/models/pinned.safetensors galaxies.csv --combine --by simulation --out combined.csv

mkdir "$target"
find work -name '*.lock' -delete
find work/logs -type f ! -name '*.json' -delete
cp -r work job.toml galaxies.csv predicted.csv combined.csv "$target"
mv "$target/work/report/metrics.csv" "$target"
rm -r "$target/work/report" /tmp/galpipe-fixture
