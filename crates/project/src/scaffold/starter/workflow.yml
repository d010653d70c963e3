# Set the repository's variable OPWRIGHT_GIT to the address of the Git repository that you install Opwright from.
name: Operator

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      OPWRIGHT_GIT: ${{ vars.OPWRIGHT_GIT }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      # The local control plane's programs come from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Find Opwright's commit
        id: opwright
        run: echo "commit=$(git ls-remote "${OPWRIGHT_GIT:?set this variable of the repository}" HEAD | cut -f 1)" >>"$GITHUB_OUTPUT"
      - uses: actions/cache@v4
        id: cache
        with:
          path: ~/.cargo/bin/opwright
          key: opwright-${{ steps.opwright.outputs.commit }}
      - name: Install Opwright
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          COMMIT: ${{ steps.opwright.outputs.commit }}
        run: cargo install --locked --git "$OPWRIGHT_GIT" --rev "$COMMIT" opwright
      - name: Install Ansible
        if: hashFiles('roles/**', 'playbooks/**') != ''
        run: |
          python3 -m venv "$RUNNER_TEMP/ansible"
          "$RUNNER_TEMP/ansible/bin/pip" install ansible kubernetes
          if [ -f requirements.yml ]; then "$RUNNER_TEMP/ansible/bin/ansible-galaxy" collection install -r requirements.yml; fi
          echo "$RUNNER_TEMP/ansible/bin" >>"$GITHUB_PATH"
      - run: opwright check
      - run: opwright test
      - name: Test the upgrade from the pull request's base
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          earlier="$RUNNER_TEMP/earlier/${PWD##*/}"
          git worktree add --detach "$earlier" "$BASE"
          if [ -f "$earlier/watches.yaml" ]; then opwright test --upgrade-from "$earlier"; fi
