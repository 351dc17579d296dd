"""The issues of the local GitHub API."""


class LocalIssues:
    def __init__(self, page):
        self.page, self.all, self.pulls, self.enabled = page, [], [], True

    def __getitem__(self, number):
        return {issue["number"]: issue for issue in self.all}[number]

    def add(self, title, body, user, **fields):
        issue = {"number": 101 + len(self.all), "state": "open", "title": title, "body": body, "user": user}
        self.all.append(issue | fields)
        return self.all[-1]

    def routes(self):
        return [("GET", "issues", self._list), ("POST", "issues", self._create), ("PATCH", r"issues/(\d+)", self._edit)]

    def _list(self, request):
        state, creator = request.query.get("state", "open"), request.query.get("creator")
        found = [
            one
            for one in (*self.all, *self.pulls)
            if state in ("all", one["state"]) and creator in (None, one["user"]["login"])
            if "labels" not in request.query or {"name": request.query["labels"]} in one.get("labels", [])
        ]
        return self.page(request, found if request.query.get("direction") == "asc" else found[::-1])

    def _create(self, request):
        if not self.enabled:
            return 410, {"message": "Issues are disabled for this repo"}, {}
        if not 0 < len(request.body["title"]) <= 256:
            return 422, {"message": "Validation Failed"}, {}
        labels = [{"name": name} for name in request.body.get("labels", [])]
        return 201, self.add(request.body["title"], request.body["body"], request.user, labels=labels), {}

    def _edit(self, request, number):
        self[number].update(request.body)
        return 200, self[number], {}
