<domain type='{kind}'>
  <name>{name}</name>
  <metadata>{mark}</metadata>
  <memory unit='MiB'>{memory_mib}</memory>
  <vcpu current='{cpus}'>{max_cpus}</vcpu>
  <cpu mode='{cpu_mode}'/>
{platform}  <clock offset='utc'/>
  <devices>
    <disk type='file' device='disk'>
      <driver name='qemu' type='qcow2' discard='unmap'/>
      <source file='{root}'/>
      <target dev='{root_disk}' bus='virtio'/>
      <boot order='1'/>
    </disk>
    <disk type='file' device='disk'>
      <driver name='qemu' type='raw'/>
      <source file='{seed}'/>
      <target dev='vdb' bus='virtio'/>
      <readonly/>
    </disk>
    <interface type='network'>
      <source network='{network}'/>
      <mac address='{mac}'/>
      <model type='virtio'/>
      <rom enabled='no'/>
    </interface>
    <serial type='pty'/>
    <video><model type='{video}'/></video>
    <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
    <controller type='usb' model='none'/>
    <memballoon model='none'/>
  </devices>
</domain>
