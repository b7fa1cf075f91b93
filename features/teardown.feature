Feature: The whole offboarding, with a governed destroy
  The runbook from the contract's end to "churned", with OpenTofu as the destroyer and OPA as its gate.
  A destroy applies exactly the plan that two people approved, and never reaches a key.

  Each scenario that is refused then goes on the right way, since a controller that refuses everything
  has proved nothing. The contract's dates pass on the controller's own clock.

  Background:
    Given a rehearsal tenant with a CMK and a contract
    And control data under another key
    And retained objects in S3 under the CMK

  Scenario: A tenant is offboarded from its prerequisites to churned
    Given a retained database snapshot under the CMK
    And a Transit key for its cell in Vault
    And the contract promises an export of the objects and the snapshot
    And a workspace whose resources carry the teardown tag

    # Runbook steps 1 to 3: the commercial end
    When "prerequisites" is done
    And "offboarding" is done
    And the contract is terminated
    Then no new lease can be issued
    When every lease is revoked

    # Runbook step 4: the export
    And "export" is done
    Then the hand-off holds every object and the snapshot, under the key that survives
    When a destroy plan is asked for
    Then that is refused as "export-not-verified"
    When someone else signs the export's receipt
    Then that is refused as "bad-receipt"
    When the recipient signs the export's receipt

    # Runbook steps 5 and 6: the destroy
    And a destroy is planned
    Then the plan deletes the workspace's resources, and nothing that is retained
    When a second person approves the plan
    And the destroy is attempted
    Then that is refused as "export-window-open"
    And the workspace's resources are all still there
    When the export window closes, with the licence grace still running
    And the plan is applied

    # Runbook steps 7 and 8: the record, the shred and the purge
    And "close" is done
    And the organisation is suspended
    Then nobody can sign in
    And every probe succeeds
    And the baseline tells the deleted data from the data that will be shredded
    When the key is shredded, with approval and step-up
    Then every probe fails on the key's state while the control still reads
    And the verdict is "blocked"
    And the Transit key still decrypts what it encrypted at baseline
    And the hand-off holds every object and the snapshot, under the key that survives
    When the deletion deadline passes
    And "purge" is done

    # Runbook step 9, and the post-action checks
    And "churned" is done
    Then nothing of the tenant's remains but what was declared, and the records are retained
    And the ledger has every step of the runbook, in order
    And the controller's own audit rows agree

  Scenario: A destroy with no binding is refused
    Given a workspace whose resources carry the teardown tag
    And the offboarding has reached the destroy plan
    When a destroy is planned
    And the destroy is attempted with no approval
    Then that is refused as "no-approval"
    And the workspace's resources are all still there
    But the plan, once approved, destroys the workspace

  Scenario: A plan that was swapped after its review is refused
    Given a workspace whose resources carry the teardown tag
    And the offboarding has reached the destroy plan
    When a destroy is planned
    And a second person approves the plan
    And another destroy plan is put in the place of its file
    And the destroy is attempted
    Then that is refused as "swapped-plan"
    And the workspace's resources are all still there
    But with the reviewed file put back, the same approval destroys the workspace

  Scenario: A plan that went stale after its review is refused
    Given a workspace whose resources carry the teardown tag
    And the offboarding has reached the destroy plan
    When a destroy is planned
    And a second person approves the plan
    And someone applies another change to the workspace
    And the destroy is attempted
    Then that is refused as "stale-plan"
    And the workspace's resources are all still there
    When a destroy is planned
    And the destroy is attempted
    Then that is refused as "other-digest"
    But the plan, once approved, destroys the workspace

  Scenario: A plan that is not a destroy is refused under a destroy binding
    Given a workspace whose resources carry the teardown tag
    And the offboarding has reached the destroy plan
    When a destroy is planned
    And another tag is added to the workspace's code
    And a change is planned
    And the change's plan is approved as a destroy
    And the destroy is attempted
    Then that is refused as "not-a-destroy-plan"
    And the workspace's state is as it was when the change was planned
    But the change, approved as a change, is applied

  Scenario: The gate blocks the destroy until the teardown tag has been applied
    Given a workspace whose resources lack the teardown tag
    And the offboarding has reached the destroy plan
    When the teardown tag is added to the workspace's code
    And a destroy plan is asked for
    Then that is refused as "no-teardown-tag"
    When a change is planned
    Then the change destroys nothing
    And the change, approved as a change, is applied
    When a destroy is planned
    Then the plan, once approved, destroys the workspace

  Scenario: The destroy leaves the CMK and what is retained, and refuses any other key
    Given a workspace that also holds the CMK, the retained bucket and another key
    And the offboarding has reached the destroy plan
    When a destroy plan is asked for
    Then that is refused as "key-in-plan"
    When the workspace's code lets go of the other key
    And a change is planned
    Then the change destroys nothing
    And the change, approved as a change, is applied
    When a destroy is planned
    Then the plan deletes the workspace's resources, and nothing that is retained
    And the plan lists what it leaves: the CMK, the retained bucket, their parts and what these depend on
    And the plan, once approved, destroys the workspace
    And what the plan left is still there, and is all that the state holds
    And the CMK is untouched

  Scenario: A partial destroy is planned and approved again until nothing is left
    Given a workspace whose resources carry the teardown tag
    And the offboarding has reached the destroy plan
    When a destroy is planned
    And a second person approves the plan
    And a late upload lands in a bucket that must be empty to be deleted
    And the destroy is attempted
    Then the destroy fails, and only that bucket is left
    When the late upload is removed
    And a destroy is planned
    Then the plan deletes only that bucket
    When the destroy is attempted
    Then that is refused as "already-used"
    But the plan, once approved, destroys the workspace

  Scenario: A deletion by hand is reconciled and noted
    Given a workspace whose resources carry the teardown tag
    And the offboarding has reached the destroy plan
    When someone deletes a bucket by hand
    And a destroy plan is asked for
    Then that is refused as "unreconciled"
    When the lead reconciles the state, with a signed note
    Then the ledger has the note, and the state has forgotten only that bucket
    When a destroy is planned
    Then the plan, once approved, destroys the workspace

  Scenario: Steps out of order are refused
    Then every step after the next one is refused as out of order, and has no effect
    When the offboarding has reached the destroy plan
    Then every step after the next one is refused as out of order, and has no effect
    And the CMK is untouched

  Scenario: A purge before the deletion deadline is refused
    Given the offboarding has reached the destroy plan
    And the lead states that the destroy was done elsewhere
    When "close" is done
    And the organisation is suspended
    Then every probe succeeds
    When the key is shredded, with approval and step-up
    And the purge is attempted
    Then that is refused as "before-deadline"
    And the organisation's rows are kept
    When the deletion deadline passes
    Then "purge" is done
