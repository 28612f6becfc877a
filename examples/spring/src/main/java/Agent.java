import java.time.Duration;
import java.util.Map;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.requestreply.ReplyingKafkaTemplate;
import org.springframework.kafka.support.TopicPartitionOffset;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/** Stores a fact, then asks for context: {@code mvn -q compile exec:java -Dexec.args=alice}. */
public class Agent {
    static final String BROKERS = System.getenv().getOrDefault("EBBING_KAFKA", "localhost:9092");
    static final String PREFIX = System.getenv().getOrDefault("EBBING_TOPIC_PREFIX", "ebbing.");
    static final String REPLIES = System.getenv().getOrDefault("REPLY_TOPIC", PREFIX + "replies");
    /** Give each replica a number, such as its StatefulSet ordinal. It reads that partition of the replies. */
    static final int REPLICA = Integer.parseInt(System.getenv().getOrDefault("REPLICA", "0"));
    static final JsonMapper JSON = new JsonMapper();

    public static void main(String[] args) throws Exception {
        var user = args.length > 0 ? args[0] : "alice";
        Map<String, Object> config = Map.of("bootstrap.servers", BROKERS);
        var producers = new DefaultKafkaProducerFactory<>(config, new StringSerializer(), new StringSerializer());
        var consumers = new DefaultKafkaConsumerFactory<>(config, new StringDeserializer(), new StringDeserializer());

        // With exactly one partition, the template sends its number in kafka_replyPartition.
        var replies = new ContainerProperties(
                new TopicPartitionOffset(REPLIES, REPLICA, TopicPartitionOffset.SeekPosition.END));
        replies.setAckMode(ContainerProperties.AckMode.MANUAL); // no group, so nothing to commit
        replies.setPollTimeout(500);
        var kafka = new ReplyingKafkaTemplate<>(producers, new KafkaMessageListenerContainer<>(consumers, replies));
        kafka.setSharedReplyTopic(true);
        kafka.start();
        try {
            kafka.waitForAssignment(Duration.ofSeconds(30)); // or the first reply may come before we listen
            var receipt = ask(kafka, "requests", Map.of(
                    "op", "remember", "user_id", user, "fact", "Plays the cello on Sundays")).get("result");
            System.out.println(receipt.get("action").asString());

            var answer = ask(kafka, "queries", Map.of(
                    "user_id", user, "q", "Which instrument do I play?", "min_seq", receipt.get("seq")));
            System.out.println(answer.get("context").asString());
        } finally {
            kafka.stop();
            kafka.destroy();
            producers.destroy();
        }
    }

    static JsonNode ask(ReplyingKafkaTemplate<String, String, String> kafka, String topic, Map<String, ?> body)
            throws Exception {
        var record = new ProducerRecord<>(PREFIX + topic, (String) body.get("user_id"), JSON.writeValueAsString(body));
        var reply = JSON.readTree(kafka.sendAndReceive(record, Duration.ofSeconds(30)).get().value());
        if (reply.has("error")) {
            throw new IllegalStateException(reply.get("error").toString());
        }
        return reply;
    }
}
