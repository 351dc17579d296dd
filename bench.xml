<testsuites name="bench-ci">
  <testsuite name="the whole run" tests="1" failures="1" errors="0" skipped="0">
    <testcase classname="the whole run" name="(run) measured">
      <failure type="missing" message="missing: Nothing was measured, and that is never a pass.">missing: Nothing was measured, and that is never a pass.</failure>
    </testcase>
    <system-out />
  </testsuite>
</testsuites>
