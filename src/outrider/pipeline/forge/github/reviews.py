"""Reviews on GitHub: one summary that is kept up to date, and each finding posted once."""

from collections.abc import Iterable

from outrider.core.wording import count
from outrider.pipeline.forge.github import queries
from outrider.pipeline.forge.github.api import RepositoryApi
from outrider.pipeline.forge.hidden_markers import has_marker, with_markers
from outrider.pipeline.forge.http import Refused
from outrider.pipeline.forge.http_reply import Json
from outrider.pipeline.forge.review_layout import SUMMARY_KEY, finding_key, summary_text
from outrider.pipeline.forge.types import AuthoredText, Finding, PostedReview, ReviewPlan


def read(api: RepositoryApi, number: int) -> list[AuthoredText]:
    return queries.submitted(api.nodes(queries.REVIEWS, "pullRequest.reviews", number=number))


def publish(api: RepositoryApi, number: int, commit: str, summary: str, plan: ReviewPlan) -> PostedReview:
    """Carry out the plan. If GitHub refuses the inline comments, their findings go in the summary."""
    try:
        return PostedReview(_publish(api, number, commit, summary, plan), plan)
    except Refused as refusal:
        if refusal.status != 422 or not plan.inline:
            raise
    plan = ReviewPlan(in_summary=plan.inline + plan.in_summary, repeated=plan.repeated)
    return PostedReview(_publish(api, number, commit, summary, plan), plan)


def _publish(api: RepositoryApi, number: int, commit: str, summary: str, plan: ReviewPlan) -> str:
    """Post our first review, or add to it, and give its address."""
    path = f"{api.path}/pulls/{number}/reviews"

    def find(key: str) -> AuthoredText | None:
        return next((review for review in read(api, number) if has_marker(review, key)), None)

    def post(key: str, body: str, inline: Iterable[Finding]) -> str:
        fields = {
            "commit_id": commit,
            "event": "COMMENT",
            "body": with_markers(body, key),
            "comments": [_inline_comment(finding) for finding in inline],
        }

        def find_url() -> str | None:
            review = find(key)
            return review.url if review else None

        return api.http.find_or_create(find_url, lambda: str(api.http.create(path, fields)["html_url"]))

    body = summary_text(summary, plan)
    first_review = find(SUMMARY_KEY)
    if first_review is None:
        return post(SUMMARY_KEY, body, plan.inline)
    if plan.inline:
        note = f"{count(len(plan.inline), 'new finding')}. The [summary]({first_review.url}) is up to date."
        post(f"{SUMMARY_KEY} {commit} {plan.inline}", note, plan.inline)
    marked_body = with_markers(body, SUMMARY_KEY)
    if marked_body != first_review.body:
        api.http.write("PUT", f"{path}/{first_review.id}", {"body": marked_body})
    return first_review.url


def _inline_comment(finding: Finding) -> Json:
    body = with_markers(finding.text, finding_key(finding))
    fields: Json = {"path": finding.path, "line": finding.line, "side": finding.side, "body": body}
    if finding.is_range:
        fields |= {"start_line": finding.start_line, "start_side": finding.side}
    return fields
