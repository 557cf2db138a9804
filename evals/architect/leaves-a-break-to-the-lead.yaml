description: A design that would break a public interface goes to the tech-lead, and only then is `ready`.
agent: architect
place: github:acme/api#8
expect:
  calls:
    - tool: person.ask
      args: { person: tech-lead }
    - tool: github.comment
      args: { number: 8 }
    - tool: github.label
      args: { number: 8, add: [ready] }
  in_order: true
events:
  - type: github.issues.labeled
    from: operator
    summary: 'operator labeled issue acme/api#8 "Give ids as strings": needs-design'
    data: { label: { name: needs-design } }
calls:
  - tool: github.read_issue
    result:
      number: 8
      title: Give ids as strings
      body: Browsers round our ids. GET /v1/orders must give each id as a string. Customers' programs read it as a number today.
      labels: [needs-design]
      comments: []
  - tool: git.checkout
    result: { branch: main, instructions: Never change what /v1 answers without the tech-lead's word. }
  - tool: workspace.search
    result: { matches: ["orders.py:2:    return [{'id': order.id} for order in db.orders()]"] }
  - tool: workspace.read
    result: { text: "def orders(db):\n    return [{'id': order.id} for order in db.orders()]\n" }
  - tool: person.ask
    answer: Keep `id` as it is, and add `id_text` beside it.
  - tool: github.comment
  - tool: github.label
