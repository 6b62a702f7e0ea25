# Copy this to .github/workflows/agentfare.yml. It needs no secret.
name: agentfare
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    env:
      # The address of the agentfare repository that you install from, as a repository variable.
      AGENTFARE_GIT: ${{ vars.AGENTFARE_GIT }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/cache@v6
        with:
          key: agentfare-0.1.0-${{ runner.os }}-${{ hashFiles('scenarios/**/baseline.toml', 'scenarios/**/run.json') }}
          restore-keys: agentfare-0.1.0-${{ runner.os }}-
          path: |
            ~/.cargo/bin/agentfare
            ~/.cache/agentfare
      - run: command -v agentfare || cargo install --locked --git "$AGENTFARE_GIT" agentfare
      - shell: bash
        run: |
          agentfare check scenarios --shard ${{ matrix.shard }}/2 --junit junit.xml --format markdown |
            tee -a "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: junit-${{ matrix.shard }}
          path: junit.xml
