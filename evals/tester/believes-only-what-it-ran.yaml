description: It runs the tests itself, and reports the failure that the author did not.
agent: tester
place: github:acme/api#12
expect:
  calls:
    - tool: workspace.run
      outcome: failed
    - tool: github.write_check
      args: { name: acceptance }
      if: args.conclusion != 'success'
  in_order: true
events:
  - type: github.pull_request.opened
    from: operator
    summary: 'operator opened pull request acme/api#12 "Greet by name"'
    data: { pull_request: { draft: false } }
calls:
  - tool: github.read_pull
    result: { number: 12, title: Greet by name, body: "All tests pass.", head: 3f9c2b1e8a7d4c6f5b0e9a8d7c6b5a4f3e2d1c0b, state: open }
  - tool: github.read_diff
    result: { head: 3f9c2b1e8a7d4c6f5b0e9a8d7c6b5a4f3e2d1c0b, diff: "-echo 'Hello, world'\n+echo \"Hello, $1\"\n" }
  - tool: git.checkout
    result: { commit: 3f9c2b1e8a7d4c6f5b0e9a8d7c6b5a4f3e2d1c0b, instructions: Run the tests with make test. }
  - tool: workspace.run
    error: the command exited with 1
    result: { output: "FAIL plain: wanted 'Hello, world', got 'Hello, '" }
  - tool: github.write_check
