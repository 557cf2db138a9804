# For the repository that holds steward.toml and agents/: copy this into .github/workflows/.
# It needs the variable STEWARD_IMAGE, and the secret DATABASE_URL in an environment `steward` that only main may use.
name: Publish agents

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  IMAGE: ${{ vars.STEWARD_IMAGE }}

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - run: docker run --rm --network none --volume "$PWD:/etc/steward:ro" "$IMAGE" check

  publish:
    if: github.event_name == 'push'
    needs: check
    # One that can reach the database.
    runs-on: self-hosted
    environment: steward
    concurrency: steward
    steps:
      # The head of main, so that running an old job again brings back no old authority.
      - uses: actions/checkout@v4
        with: { ref: main, persist-credentials: false }
      - run: docker run --rm --network host --env DATABASE_URL --volume "$PWD:/etc/steward:ro" "$IMAGE" publish
        env:
          DATABASE_URL: ${{ secrets.DATABASE_URL }}
