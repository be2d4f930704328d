name: Regenerate and compare

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: Lint, test and diff the tables
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
      - run: .ci/run
      - name: Show how a rebuild differs from the committed outputs
        if: failure()
        run: if [[ -d .risksets-check ]]; then .ci/diff rebuilt . .risksets-check; fi
      - name: Show what this change does to the committed outputs
        if: ${{ !cancelled() }}
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
        # A first or forced push has no base.
        run: if git cat-file -e "$BASE"; then .ci/diff committed "$BASE" HEAD; fi
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: diff
          path: diff/*.html
          if-no-files-found: ignore

  site:
    name: Build the site
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
      - run: ./run_all.sh --pdf
      - name: Fail if anything was skipped
        run: test -f site/article.pdf
      - name: Follow every evidence link
        run: ./run_all.sh --test tests/runner/test_site.py -k evidence
      - uses: actions/upload-artifact@v7
        with:
          name: site
          path: site/
          if-no-files-found: error
      - uses: actions/upload-pages-artifact@v5
        if: vars.PUBLISH_PAGES == 'true' && github.event_name == 'push'
        with:
          path: site/

  publish:
    name: Publish the site to GitHub Pages
    if: vars.PUBLISH_PAGES == 'true' && github.event_name == 'push'
    needs: [check, site]
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
