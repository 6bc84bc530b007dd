# Checks a model on each pull request. Copy it to .github/workflows/, and set the three values under `env`.
name: retcal

on:
  pull_request:
  push:
    branches: [main]

# A pull request reads the cache of main, so main's runs keep the parent's replies ready for all of them.
# Each pull request has a ref of its own, so two of them never wait for or replace each other. Runs of one ref take
# turns, and none is cancelled once it has started, so that no attempt drops off the record.
concurrency:
  group: retcal-${{ github.ref }}
  cancel-in-progress: false

permissions:
  contents: read
  pull-requests: write

env:
  RETCAL_PACKAGE: ./retcal # what pip installs: a checkout, a wheel or a git URL
  BASE: HuggingFaceTB/SmolLM2-135M-Instruct
  CANDIDATE: ./model

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$RETCAL_PACKAGE"

      - name: Restore the study
        uses: actions/cache/restore@v4
        with:
          path: retcal-study
          key: retcal-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: retcal-

      - name: Check
        run: retcal check "$BASE" "$CANDIDATE" --junit junit.xml --markdown > verdict.md

      # A fail must be kept as surely as a pass.
      - name: Save the study
        if: always() && hashFiles('retcal-study/study.toml') != ''
        uses: actions/cache/save@v4
        with:
          path: retcal-study
          key: retcal-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Keep the report and the record
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: retcal-${{ github.run_attempt }}
          path: |
            junit.xml
            retcal-study/report.html
            retcal-study/study.toml
            retcal-study/data

      - name: Tell the verdict
        if: always()
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          FROM_FORK: ${{ github.event.pull_request.head.repo.fork }}
        run: |
          [ -s verdict.md ] || exit 0
          cat verdict.md >> "$GITHUB_STEP_SUMMARY"
          if [ -n "$NUMBER" ] && [ "$FROM_FORK" != true ]; then
            gh pr comment "$NUMBER" --body-file verdict.md
          fi
