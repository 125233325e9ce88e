<volume>
  <name>{name}</name>
  <capacity unit='GiB'>{gib}</capacity>
  <allocation unit='bytes'>0</allocation>
  <target>
    <format type='qcow2'/>
    <permissions><mode>0600</mode></permissions>
    <compat>1.1</compat>
  </target>
  <backingStore>
    <path>{base}</path>
    <format type='qcow2'/>
  </backingStore>
</volume>
