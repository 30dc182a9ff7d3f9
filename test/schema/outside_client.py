"""Reads a topic as Confluent's Python client does, and writes one event to another through the same registry."""
import json
import sys

from confluent_kafka import Consumer, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

brokers, url, table, count, stream = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})

consumer = Consumer({"bootstrap.servers": brokers, "group.id": table, "auto.offset.reset": "earliest"})
consumer.subscribe([table])
decode, rows = AvroDeserializer(registry), {}
for message in consumer.consume(int(count), timeout=60):
    rows[message.key().decode()] = decode(message.value(), SerializationContext(table, MessageField.VALUE))
consumer.close()

encode = AvroSerializer(registry, registry.get_latest_version(f"{stream}-value").schema)
producer = Producer({"bootstrap.servers": brokers})
event = {"n": 7, "at": 1700000000000, "userId": 1, "page": "from python"}
producer.produce(stream, encode(event, SerializationContext(stream, MessageField.VALUE)))
producer.flush()
print(json.dumps(rows, default=str))
