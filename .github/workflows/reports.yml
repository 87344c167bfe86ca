# Checks the committed reports of a pull request and comments on what changed. To use it in your own repository,
# copy this file and change the "install" step.
name: Reports

# Never pull_request_target: this job runs the pull request's code.
on:
  pull_request:

permissions: {}

concurrency:
  group: reports-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
    defaults:
      run:
        shell: bash
    env:
      EVOLAB_CACHE: .evolab-cache
      BASE: HEAD^1 # what is checked out is the merge, whose first parent is the base branch
    outputs:
      comment: ${{ steps.share.outputs.comment }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
          cache: pip
      - name: Cache the data and the trials
        uses: actions/cache@v4
        with:
          path: |
            data/*
            !data/README.md
            .evolab-cache
          key: evolab-${{ hashFiles('reports/*/results.json') }}
          restore-keys: evolab-
      - id: install
        run: |
          pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
          pip install .
      - id: check
        name: Check that the reports follow from the code
        run: |
          status=0
          evolab check >"$RUNNER_TEMP/check.txt" 2>&1 || status=$?
          { printf '## Check\n\n'; sed 's/^/    /' "$RUNNER_TEMP/check.txt"; echo; } |
            tee -a "$RUNNER_TEMP/comment.md" "$GITHUB_STEP_SUMMARY"
          exit "$status"
      - id: diff
        name: Compare them with the base branch
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: evolab diff "$BASE" HEAD --fail-on-regression | tee -a "$RUNNER_TEMP/comment.md" "$GITHUB_STEP_SUMMARY"
      - id: share
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: echo "comment=$(head -c 65000 "$RUNNER_TEMP/comment.md" | base64 -w0)" >>"$GITHUB_OUTPUT"

  # The only job that may write, and it runs none of the pull request's code. A fork gets the job summary alone.
  comment:
    needs: review
    if: >-
      ${{ !cancelled() && needs.review.outputs.comment != ''
      && github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]' }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - id: post
        name: Keep one comment up to date
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          COMMENT: ${{ needs.review.outputs.comment }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          { echo '<!-- evolab -->'; base64 -d <<<"$COMMENT"; } >"$RUNNER_TEMP/body.md"
          issues="repos/$GITHUB_REPOSITORY/issues"
          own='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- evolab -->"))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$own" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field "body=@$RUNNER_TEMP/body.md"
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field "body=@$RUNNER_TEMP/body.md"
          fi
