# actionlint does not know `uses: $/…` yet. The workflow schema and zizmor do.
paths:
  .github/workflows/*.yml:
    ignore:
      - 'specifying action "\$/[^"]+" in invalid format'
