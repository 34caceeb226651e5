"""A gate that has run for months knows no more of an erased table than one that starts now."""

from contextlib import closing

from gatekeeper.config.sections import Config
from gatekeeper.kafka import clients
from gatekeeper.kafka.topics import Topics
from gatekeeper.model.identity import TableName
from gatekeeper.model.verdicts import Verdict
from gatekeeper.verdicts.kafka import KafkaVerdicts
from tests.stack.servers import wait_until

OLD, NEW = "crm.old.public.leads", "crm.new.public.leads"
PARENT, PART = "crm.new.public.calls", "crm.new.public.calls_2027"


def test_an_erased_table_claims_no_rows_of_a_namesake_or_a_former_partition(embedded_kafka):
    def publish(table, **members):
        told = {"table": table, "source": "crm", "revision": 1, "action": "resume"}
        producer.produce(topic, Verdict(**told, fingerprint="", **members).text, table, 0)

    def owners():
        names = TableName("crm", "crm.public.leads", partial=True), TableName("crm", PART)
        return [store.owners(name, None) for name in names]

    config = Config(kafka=embedded_kafka)
    with closing(KafkaVerdicts(config)) as store:
        producer, topic = clients.producer(config), Topics(config).verdicts
        publish(PARENT, partitions={PART: None})
        publish(OLD)
        publish(NEW)
        wait_until(lambda: store.verdict(NEW), "the verdicts")
        assert owners() == [[NEW, OLD], [PARENT]]

        for table in (PARENT, OLD):
            producer.produce(topic, None, table, 0)
        publish(PART)
        wait_until(lambda: store.verdict(PART), "the erasures")
        assert owners() == [[NEW], [PART]]
