import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/** For each line of two tab-separated schemas, prints whether each can read the other's data. */
public class AvroChecker {
  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in));
    var output = new StringBuilder();
    for (String line; (line = input.readLine()) != null; ) {
      output.append(answer(line.split("\t"))).append('\n');
    }
    System.out.print(output);
  }

  static String answer(String[] texts) {
    Schema old, next;
    try {
      old = new Schema.Parser().setValidateDefaults(false).parse(texts[0]);
      next = new Schema.Parser().setValidateDefaults(false).parse(texts[1]);
    } catch (RuntimeException refused) {
      return "invalid";
    }
    return reads(next, old) + " " + reads(old, next);
  }

  static boolean reads(Schema reader, Schema writer) {
    try {
      return SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType()
          == SchemaCompatibility.SchemaCompatibilityType.COMPATIBLE;
    } catch (RuntimeException ambiguousAlias) {
      return false; // As Confluent's registry reports it.
    }
  }
}
