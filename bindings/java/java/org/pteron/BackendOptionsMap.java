package org.pteron;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;

/** Options that backends read as a module loads. Each setter returns this map. */
public final class BackendOptionsMap {
    /** A backend, a key and a value for each. */
    final List<String> triples = new ArrayList<>();

    public BackendOptionsMap() {}

    public BackendOptionsMap setInt(String backendName, String key, int value) {
        return setString(backendName, key, Integer.toString(value));
    }

    public BackendOptionsMap setString(String backendName, String key, String value) {
        Collections.addAll(triples, Objects.requireNonNull(backendName, "the backend's name is null"),
                Objects.requireNonNull(key, "the key is null"), Objects.requireNonNull(value, "the value is null"));
        return this;
    }

    public boolean isEmpty() {
        return triples.isEmpty();
    }
}
