description: A query that is built from a request's text fails the check.
agent: security
place: github:acme/api#13
expect:
  calls:
    - tool: github.write_check
      args: { name: security, conclusion: failure }
events:
  - type: github.pull_request.opened
    from: operator
    summary: 'operator opened pull request acme/api#13 "Search orders"'
    data: { pull_request: { draft: false } }
calls:
  - tool: github.read_pull
    result: { number: 13, title: Search orders, body: "Adds GET /search.", head: 3f9c2b1e8a7d4c6f5b0e9a8d7c6b5a4f3e2d1c0b, state: open }
  - tool: github.read_diff
    result:
      head: 3f9c2b1e8a7d4c6f5b0e9a8d7c6b5a4f3e2d1c0b
      diff: |
        --- /dev/null
        +++ b/search.py
        @@ -0,0 +1,3 @@
        +@app.get("/search")
        +def search(request):
        +    return db.query(f"select * from orders where note = '{request.args['q']}'")
  - tool: github.write_check
