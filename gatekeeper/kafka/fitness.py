"""Whether a topic that exists has settings under which it keeps what we put there."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType

from gatekeeper.kafka.clients import TIMEOUT
from gatekeeper.model.limits import MAX_MESSAGE_BYTES

LEAST_MESSAGE_BYTES = 64 * 1024


class Flaw(NamedTuple):
    message: str
    fatal: bool = False


def inspect(client: AdminClient, needs: Mapping[str, Mapping[str, str]]) -> Iterator[Flaw]:
    """Of these topics, each with the settings that it should have. Blocks while it asks."""
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in needs]
    answers = client.describe_configs(resources, request_timeout=TIMEOUT) if needs else {}
    untold: dict[str, str] = {}
    for resource, answer in answers.items():
        if error := answer.exception():
            untold[resource.name] = error.args[0].str()
            continue
        actual = {key: entry.value for key, entry in answer.result().items() if entry.value}
        if "cleanup.policy" not in actual:
            untold[resource.name] = "the broker tells no cleanup.policy"
        yield from flaws(resource.name, needs[resource.name], actual)
    if untold:
        yield Flaw(
            f"the settings of {', '.join(sorted(untold))} cannot be checked "
            f"({untold[min(untold)]}); grant DescribeConfigs, or compare them with what "
            "gatekeeper topics prints"
        )


def flaws(name: str, needed: Mapping[str, str], actual: Mapping[str, str]) -> Iterator[Flaw]:
    """A setting that the broker does not tell is given the benefit of the doubt."""
    policy = needed["cleanup.policy"]
    if (found := actual.get("cleanup.policy", policy)).lower() != policy:
        harm = "expire" if policy == "compact" else "be compacted away"
        yield Flaw(
            f"{name} has cleanup.policy={found}, so records that are still needed would {harm}; "
            f"set cleanup.policy={policy}",
            fatal=True,
        )
    if policy == "compact" and actual.get("unclean.leader.election.enable") == "true":
        message = f"{name} has unclean.leader.election.enable=true, which can lose records"
        yield Flaw(message, fatal=True)
    for key in ("retention.ms", "retention.bytes") if policy == "delete" else ():
        if key in needed and key in actual and _limit(actual[key]) < _limit(needed[key]):
            yield Flaw(
                f"{name} has {key}={actual[key]}, so it loses records too soon; set "
                f"{key}={needed[key]}, or allow its value in worker.topic_settings"
            )
    if (size := int(actual.get("max.message.bytes", MAX_MESSAGE_BYTES))) < MAX_MESSAGE_BYTES:
        fatal = size < LEAST_MESSAGE_BYTES
        harm = "ordinary records would not fit" if fatal else "a wide table may be held"
        message = f"{name} has max.message.bytes={size}, so {harm}; set {MAX_MESSAGE_BYTES} or more"
        yield Flaw(message, fatal)


def _limit(setting: str) -> float:
    return float("inf") if int(setting) < 0 else int(setting)
