package org.example.holdfast;

/** A request failed. Unless it is a subclass, the cause is an invalid argument, token or URL. */
public class HoldfastException extends RuntimeException {
  private static final long serialVersionUID = 1;

  HoldfastException(String message, Throwable cause) {
    super(message, cause);
  }

  /** An acquire conflicted with the lock of another holder or another run. */
  public static final class Locked extends HoldfastException {
    private static final long serialVersionUID = 1;
    private final transient CurationLock lock;

    Locked(String message, CurationLock lock) {
      super(message, null);
      this.lock = lock;
    }

    /** Returns the conflicting lock. */
    public CurationLock getLock() {
      return lock;
    }
  }

  /** A connection error, a timeout or a 5xx response. A write may or may not have been applied. */
  public static final class Unavailable extends HoldfastException {
    private static final long serialVersionUID = 1;

    Unavailable(String message, Throwable cause) {
      super(message, cause);
    }
  }
}
