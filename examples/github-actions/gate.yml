# Copy this to .github/workflows/, and server.toml to the root of your repository.
name: Threadproof

on: pull_request

permissions:
  contents: read

concurrency:
  group: threadproof-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          path: candidate
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"

      - name: Install each side in an environment of its own
        run: |
          for side in base candidate; do
            python -m venv "$side/.venv"
            "$side/.venv/bin/pip" install "./$side"
          done
          # The pull request that adds the gate has no target file in its base.
          test -f base/server.toml || cp candidate/server.toml base/

      - name: Install Threadproof
        env:
          # A repository variable: Threadproof's wheel or git URL, pinned to a version.
          THREADPROOF: ${{ vars.THREADPROOF }}
        run: pip install "$THREADPROOF"

      - name: Compare the pull request with its base
        run: |
          status=0
          threadproof compare base/server.toml candidate/server.toml --out results || status=$?
          if [ "$status" -eq 3 ]; then
            echo "::warning::Threadproof could not tell whether this change is slower."
          else
            exit "$status"
          fi

      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('results/summary.md') != '' }}
        run: cat results/summary.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: threadproof
          path: results
