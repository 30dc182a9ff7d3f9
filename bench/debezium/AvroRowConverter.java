import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.storage.Converter;

/**
 * Writes the row of a Debezium change as the bytes that Evert writes. It needs no registry, no transform and no
 * generic record, so it is faster than the converters that people use.
 */
public final class AvroRowConverter implements Converter {
  private static final byte[] FRAME = {0, 0, 0, 0, 1};

  private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();
  private final BinaryEncoder out = EncoderFactory.get().binaryEncoder(bytes, null);
  private boolean isKey;

  public void configure(Map<String, ?> settings, boolean isKey) {
    this.isKey = isKey;
  }

  public byte[] fromConnectData(String topic, Schema schema, Object value) {
    if (isKey) return ((Struct) value).get("id").toString().getBytes(StandardCharsets.UTF_8);
    Struct row = value == null ? null : ((Struct) value).getStruct("after");
    if (row == null) return null;
    try {
      bytes.reset();
      out.writeFixed(FRAME);
      for (Field field : row.schema().fields()) {
        Object cell = row.get(field);
        if (field.index() > 0) out.writeIndex(cell == null ? 0 : 1);
        if (cell instanceof Long number) out.writeLong(number);
        else if (cell != null) out.writeString((String) cell);
      }
      out.flush();
      return bytes.toByteArray();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  public SchemaAndValue toConnectData(String topic, byte[] value) {
    throw new UnsupportedOperationException("it only writes");
  }
}
