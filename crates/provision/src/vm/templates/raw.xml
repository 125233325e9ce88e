<volume>
  <name>{name}</name>
  <capacity unit='bytes'>{bytes}</capacity>
  <allocation unit='bytes'>0</allocation>
  <target>
    <format type='raw'/>
    <permissions><mode>0600</mode></permissions>
  </target>
</volume>
