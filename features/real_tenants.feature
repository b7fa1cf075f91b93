Feature: A real tenant is certified only as a whole
  A real tenant has a key for each service, a second account for recovery, or keys that only the
  customer may delete. One approval and one verdict cover all of it.

  Scenario: Several keys are shredded together, and one that comes back undoes the proof
    Given a small tenant
    And a second key, with an object under it
    And the reversal is complete and the baseline taken
    When a properly approved shred goes through
    Then the witness says "blocked"
    When the deletion of the last key is cancelled
    Then the witness says "recoverable", because of "key-came-back"

  Scenario: If one key cannot be scheduled, none stays scheduled
    Given a small tenant
    And a second key, with an object under it
    And the saga has got as far as "crypto-shred"
    When the shred is attempted while KMS refuses to schedule the last key
    Then every key is enabled

  Scenario: A recovery account is certified with the rest, and a plain copy there outlives the shred
    Given a small tenant
    And a recovery account, with a key and a bucket of the tenant's
    And the reversal is complete and the baseline taken
    When a properly approved shred goes through
    Then the witness says "blocked"
    When an object is written to the last bucket under no key of the tenant's
    Then the witness says "recoverable", because of "aws-key"

  Scenario: A customer deletes their own keys, and the shred waits for the last of them
    Given a small tenant
    And a second key, with an object under it
    And the customer deletes their own keys
    And the reversal is complete and the baseline taken
    When the shred is approved, and the customer is asked to do it
    Then every key is enabled
    When the customer schedules the deletion of one more key
    Then the shred is still waiting for the customer
    When the customer schedules the deletion of one more key
    Then the shred is found to be done
    And the witness says "blocked"

  Scenario: A tenant that was torn down long ago is certified for its key alone
    Given a tenant of which only the key is left
    And the lead states that it was torn down
    And the baseline is taken
    When a properly approved shred goes through
    Then the witness says "blocked"
    And the evidence says that only the keys are certified
